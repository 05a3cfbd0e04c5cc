/* The stages of a run that last until their work is done. scenario.h has their order. */
#pragma once

#include "perf/load/apps.h"
#include "perf/load/listing.h"

struct world {
    struct run run;
    struct rpc_client *client;
    struct nodes *nodes;
    struct apps *apps;
    struct listing listing;
    int64_t standing;            /* Containers that the applications have been told to hold. */
    int64_t containers_per_node; /* For the next filling. */
};

/* What --patience-ms makes of a stage. */
enum impatience {
    FAILS_AT_TIMEOUT,
    ENDS_AT_TIMEOUT,
    ENDS_WITH_PATIENCE,
};

struct stage {
    const char *name;
    void (*start)(struct world *world); /* Either may be NULL. */
    int64_t (*remaining)(struct world *world);
    const char *what_remains;
    int64_t check_ms;
    enum impatience impatience;
};

extern const struct stage stage_register, stage_refresh, stage_submit, stage_fill, stage_accept, stage_block,
    stage_drain, stage_finish, stage_unregister;
