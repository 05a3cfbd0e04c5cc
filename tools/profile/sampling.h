/* From a running process to a flame graph in a file. */
#pragma once

#include "common/error.h"

struct sampling;

/* Creates the file at once, so that a bad path costs no waiting. It is replaced only by sampling_write. */
int sampling_start(pid_t pid, const char *path, struct sampling **sampling, struct error *err);
/* Call it several times a second. */
void sampling_gather(struct sampling *sampling);
void sampling_stop(struct sampling *sampling);
int sampling_write(struct sampling *sampling, const char *title, struct error *err);
/* Accepts NULL. */
void sampling_free(struct sampling *sampling);
