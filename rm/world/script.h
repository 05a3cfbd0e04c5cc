/* Runs an operator's program, without a shell, and reads what it prints. */
#pragma once

#include <stdatomic.h>

#include "common/buf.h"
#include "common/error.h"

/* Blocks. Fails unless the program exits with zero. After `timeout_ms` (-ETIMEDOUT), or soon after *give_up
 * is set (-ECANCELED), it is killed with its process group. */
int script_run(const char *path, const char *argument, int64_t timeout_ms, const atomic_bool *give_up,
               struct buf *output, struct error *err);
