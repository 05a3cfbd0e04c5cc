/* What a running download and the daemon tell each other, through the download's job file. */
#pragma once

#include "common/base.h"

enum fetch_phase { FETCH_ASKING, FETCH_MOVING, FETCH_UNPACKING };

struct fetch_progress {
    /* Written by the child. */
    uint64_t done_bytes, total_bytes; /* Of this phase. The total is zero while it is not known. */
    uint64_t beats;                   /* Grows whenever it gets anything done. */
    uint32_t phase;
    uint32_t is_disk_at_fault; /* Its failure came from the cache's own disk. */
    /* Written by the daemon. */
    uint32_t is_held;
};
