/* One fake ApplicationMaster: it registers with its token, calls allocate as Spark does, and checks the
 * replies.
 *
 * An ask states the total still wanted, so one that is changed while grants are on their way gets too many.
 * To keep the count exact, a master has one ask with the ResourceManager at a time. Later ones queue here,
 * and that wait is part of their latency. */
#pragma once

#include "perf/load/want.h"

struct master;

/* Sums over the masters that share it. */
struct master_census {
    int64_t registered;
    int64_t blocked; /* Masters whose blocked ask is with the ResourceManager. */
    int64_t wanted;  /* Containers asked for and not yet granted, other than those of blocked asks. */
    int64_t tasks;   /* Containers that end by themselves, and whose exit has not yet been delivered. */
};

struct master_options {
    struct run *run;
    struct nodes *nodes;
    struct master_census *census;
    struct app_id app;
    enum blocked_by blocked_by;
    void (*on_registered)(void *context);
    void *context;
};

/* Starts to register. Fails the run and returns NULL on failure. */
struct master *master_new(const struct master_options *options, const Pb__Token *token);
void master_free(struct master *master);

void master_ask(struct master *master, const struct want *want, int64_t count, int64_t due_ns);
/* A blocked application makes the ask that cannot be met, or withdraws it. Others do nothing. */
void master_block(struct master *master);
void master_unblock(struct master *master);
/* Counts its asks as unmet, with the time that they have waited, and drops those that it has yet to send. */
void master_give_up(struct master *master);
/* Polls now, if an exit has yet to be delivered. */
void master_hurry(struct master *master);
/* Unregisters, which leaves the containers for the ResourceManager to clean up. */
void master_finish(struct master *master);
