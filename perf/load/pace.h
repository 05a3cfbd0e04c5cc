/* Does something so many times a second, on a schedule that does not depend on how long it takes. */
#pragma once

#include "perf/load/run.h"

/* The owner sets the first two fields and zeroes the rest. */
struct pace {
    struct run *run;
    void (*act)(struct pace *pace, int64_t due_ns);
    int64_t turn; /* How often it has acted before, in all phases. */

    struct loop_timer timer;
    int64_t start_ns, per_second, done, total;
};

/* For the length of the run's phase. */
void pace_start(struct pace *pace, int64_t per_second, int64_t start_ns);
void pace_stop(struct pace *pace);
