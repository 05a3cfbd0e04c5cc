/* Lends items from one loop's thread to another's, which gives each of them back.
 *
 *   sender --lane_send--> ring --lane_receive--> receiver --lane_return--> ring --lane_reclaim--> sender
 *
 * The sender never has more items out than a ring holds, so giving one back cannot fail. Beyond that they
 * wait on the sender's side. Each side wakes the other once, at the end of its turn. */
#pragma once

#include "io/loop.h"
#include "io/ring.h"

struct lane_end {
    struct loop *loop, *peer;
    struct loop_task wake_peer;
};

/* Padded, so that each thread writes to a cache line of its own. */
struct lane { /* NOLINT(clang-analyzer-optin.performance.Padding) */
    struct ring *out, *back;
    _Alignas(CACHE_LINE_BYTES) struct lane_end sender;
    size_t depth; /* Lent, or waiting. */
    struct list waiting;
    _Alignas(CACHE_LINE_BYTES) struct lane_end receiver;
};

int lane_init(struct lane *lane, struct loop *sender, struct loop *receiver);
/* Accepts a zeroed lane. */
void lane_fini(struct lane *lane);

/* On the sender's thread. */
void lane_send(struct lane *lane, struct list *item);
struct list *lane_reclaim(struct lane *lane);
size_t lane_depth(const struct lane *lane);
bool lane_is_full(const struct lane *lane);

/* On the receiver's thread. */
struct list *lane_receive(struct lane *lane);
void lane_return(struct lane *lane, struct list *item);

/* Once neither thread uses the lane: takes any item that is still in it, or returns NULL. */
struct list *lane_drain(struct lane *lane);
