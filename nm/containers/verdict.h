/* Why a container ended, as YARN's exit status and in words. */
#pragma once

#include "nm/launcher/job.h"
#include "nm/launcher/protocol.h"

enum { CONTAINER_EXIT_CANNOT_LAUNCH = -1 };

/* Somebody's wish that a container end. `reason` is a string constant, and NULL if there is no such wish. */
struct stop {
    int32_t status;
    const char *reason;
};

struct ending {
    const struct child_exit *exit;
    const struct job_outcome *outcome;
    struct stop stop;
    int64_t limit_mb; /* Zero if memory is not limited. */
};

/* Appends the diagnostics, and returns the exit status. */
int32_t verdict_reach(const struct ending *ending, struct buf *diagnostics);
