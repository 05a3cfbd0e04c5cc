/* A client that lists applications. */
#pragma once

#include "perf/load/run.h"

/* The owner sets the first two fields and zeroes the rest. The connection is borrowed. */
struct listing {
    struct run *run;
    struct rpc_client *client;
    int64_t sent_ns; /* Zero with no call in flight. */
};

/* Lists every application, again after each reply, for as long as the run's phase says so. */
void listing_start(struct listing *listing);
/* How many applications are ACCEPTED and hold no container. Turns the loop meanwhile. */
int64_t listing_count_accepted(struct listing *listing);
