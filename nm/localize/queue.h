/* Decides which downloads run. It does no I/O, reads no clock, and refuses nothing.
 *
 *   WAITING -> RUNNING <-> HELD
 *
 * A vacant slot goes to the application that has the fewest, for its smallest file. When no slot is vacant, a
 * running download is held for one that is far smaller, for an application that has far fewer slots, or
 * because it is not moving. A download that moves is held for little more than half of its life. */
#pragma once

#include "common/ids.h"
#include "common/list.h"

enum ticket_state { TICKET_OUT, TICKET_WAITING, TICKET_RUNNING, TICKET_HELD };

/* Embedded in its owner, which keeps the first three fields up to date. */
struct ticket {
    struct app_id app;
    uint64_t left_bytes; /* Zero if that is not known. Fixed while it waits. */
    int64_t idle_ms;     /* queue_elapse adds to it while it runs; progress makes it zero. */

    enum ticket_state state;
    int64_t ran_ms, held_ms;
    struct share *share;
    struct list link;
};

/* Zeroed but for `slots`. */
struct download_queue {
    size_t slots;
    struct list shares; /* One for each application, least recently served first. */
    struct list running, held;
    size_t running_count, held_count;
};

/* Zero or -ENOMEM. */
int queue_add(struct download_queue *queue, struct ticket *ticket);
/* In any state. */
void queue_remove(struct download_queue *queue, struct ticket *ticket);
void queue_elapse(struct download_queue *queue, int64_t elapsed_ms);
/* Gives a ticket that is RUNNING from now on, or NULL if nothing is to change. `held` is set to the one whose
 * slot it took, or NULL. */
struct ticket *queue_next(struct download_queue *queue, struct ticket **held);
