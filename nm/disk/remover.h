/* Deletes files and folders in children of the launcher, each with the rights of its owner. */
#pragma once

#include "nm/launcher/client.h"

struct remover;

/* NULL without memory. */
struct remover *remover_new(struct loop *loop, struct launcher_client *launcher, int64_t max_processes);
/* Forgets what is left to do. Free the launcher client first. Accepts NULL. */
void remover_free(struct remover *remover);

/* A negative delay means never. Failures are logged. */
void remover_add(struct remover *remover, const char *path, int64_t delay_ms);
/* Calls off the delayed removals of `path`. */
void remover_spare(struct remover *remover, const char *path);
/* Whether any removal is due or under way. */
bool remover_is_busy(const struct remover *remover);

/* The child's side. */
int removal_run(const struct nm_settings *settings, struct cursor *plan, struct error *err);
