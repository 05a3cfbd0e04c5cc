/* A busy cluster for the scheduler alone: 1,000 queues, four sizes of container, asks that prefer hosts, a
 * label on a tenth of the nodes, and a fifth of the applications blocked for good. Preemption is on. */
#pragma once

#include "scheduler/scheduler.h"

struct world_options {
    bool is_fair;
    long nodes, apps;
    int percent; /* How full it is kept. At 100 every application always wants more. */
};

struct world {
    struct world_options options;
    struct queue_tree *tree;
    struct scheduler *s;
    struct world_app *apps;
    struct world_node *nodes;
    struct world_container **held;
    size_t held_count;
    uint64_t dice;
    int64_t now_ms, grants, preemptions;
};

/* All of these exit on failure. */
void world_init(struct world *world, const struct world_options *options);
void world_fini(struct world *world);
/* A container ends, and its application asks for another. */
void world_turn_over(struct world *world);
/* An application ends with all its containers, and a new one takes its place. */
void world_replace_app(struct world *world);
/* A node changes its size, and so every queue's quota. */
void world_resize_node(struct world *world);
/* One call of scheduler_decide. False if it decided nothing. */
bool world_decide(struct world *world);
