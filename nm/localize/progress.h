/* What a running download and the daemon tell each other, through the download's job file. It is advice: a
 * lost or torn report is made good by the next. */
#pragma once

#include "common/base.h"

enum fetch_phase { FETCH_ASKING, FETCH_MOVING, FETCH_UNPACKING };

struct fetch_progress {
    /* Written by the child. */
    uint64_t done_bytes, total_bytes; /* Of this phase. The total is zero while it is not known. */
    uint64_t beats;                   /* Grows whenever it gets anything done. */
    uint32_t phase;
    /* Written by the daemon. */
    uint32_t is_held;
};

/* The daemon's side. */
void progress_read(int job_fd, struct fetch_progress *progress);
void progress_hold(int job_fd, bool is_held);

/* The child's side. */
void progress_write(int job_fd, const struct fetch_progress *progress);
bool progress_is_held(int job_fd);
