/* The containers that one fake node pretends to run. */
#pragma once

#include "common/buf.h"
#include "common/ids.h"
#include "perf/load/run.h"
#include "proto/tracker.pb-c.h"

enum { RUNS_FOR_EVER = -1 };

/* The owner sets the first three fields and zeroes the rest. */
struct containers {
    struct run *run;
    const char *host;
    void (*on_exit)(struct containers *containers);

    /* A container stays, and holds its resources, until its exit is announced. */
    struct list all;
    int64_t count, unannounced;
    struct resource used;
    /* What a heartbeat without news is made from, in one piece: walking a million containers a second would
     * take a core. It holds encoded statuses, or for Heddle's form a struct gauge for each container. */
    struct buf digest;
    enum { DIGEST_STALE, DIGEST_STATUSES, DIGEST_GAUGES } digest_kind;
};

void containers_fini(struct containers *containers);

/* It exits with zero after `run_ms`, unless that is RUNS_FOR_EVER, but not before a heartbeat has
 * reported it as running. */
void containers_start(struct containers *containers, struct container_id id, const struct resource *size,
                      int64_t run_ms);
/* For one that its ApplicationMaster releases: its room is free at once, and the next heartbeat tells. */
void containers_stop(struct containers *containers, struct container_id id);
/* The oldest standing container, if there is one that has been reported, exits with zero. */
void containers_end_oldest(struct containers *containers);
/* Kills those that a heartbeat's reply names. */
void containers_clean_up(struct containers *containers, const Pb__NodeHeartbeatResponse *orders);
/* Appends what the next heartbeat says: as in stock, each running container every time and each exit once.
 * With `packed_usage` it is Heddle's form, in which a running container's status too is sent only once. */
void containers_announce(struct containers *containers, struct buf *statuses, struct buf *packed_usage);
