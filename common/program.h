/* Runs an operator's program, without a shell, and reads what it prints. */
#pragma once

#include <stdatomic.h>

#include "common/buf.h"
#include "common/error.h"

struct program {
    const char *const *argv; /* Ends with NULL. */
    int64_t timeout_ms;
    size_t max_output_bytes;
    const atomic_bool *give_up;
};

/* Blocks. -ECHILD means that the program ran to its end, but did not exit with zero. After the time-out
 * (-ETIMEDOUT), or soon after *give_up is set (-ECANCELED), it is killed with its process group. */
int program_run(const struct program *program, struct buf *output, struct error *err);
