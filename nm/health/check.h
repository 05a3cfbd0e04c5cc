/* Something that is checked again and again, each time on a new thread, and that may never return. There is
 * one run at a time, so a check that hangs costs one thread and holds up no other. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "io/loop.h"

/* Embedded in its owner. Set the first group of fields and zero the rest. */
struct check {
    struct loop *loop;
    int64_t interval_ms, timeout_ms;
    void (*run)(struct check *check);        /* On its thread. */
    void (*on_done)(struct check *check);    /* On the loop, afterwards. */
    void (*on_overdue)(struct check *check); /* On the loop, while `run` goes on. */

    atomic_bool gives_up; /* Asks `run` to return soon. */
    bool is_running, is_wanted_again;
    int64_t started_ms;
    int done_fd;
    pthread_t thread;
    struct loop_watch done;
    struct loop_timer timer;
};

/* Starts the first run. */
void check_start(struct check *check);
/* Has a run start within a second, or within a second of the end of the one that is going on. */
void check_hurry(struct check *check);
/* From on_done: starts no further run until check_resume, which does nothing to a check that is running. */
void check_pause(struct check *check);
void check_resume(struct check *check);
/* No callback follows. False if `run` has not returned within a second: the owner must then not be freed. */
bool check_stop(struct check *check);
