/* Reads a directory, or one file of whatever kind, and finds its problems. */
#pragma once

#include "common/queues/load.h"

/* *tree is NULL if the files say nothing of queues. Fails only if `path` cannot be read at all, or without
 * memory. */
int examine(const char *path, struct problems *problems, struct queue_tree **tree, struct error *err);
