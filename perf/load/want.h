/* What the applications ask for. It depends only on the options, so every ResourceManager is asked the same.
 */
#pragma once

#include "perf/load/nodes.h"
#include "proto/master.pb-c.h"

/* An application has its data on every so-manyth node. Labels that follow the same pattern therefore put the
 * data in the application's own partition. */
enum { DATA_STRIDE = 10 };
enum { WANT_HOSTS = 3, WANT_REQUESTS_MAX = 2 * WANT_HOSTS + 1 };

struct want {
    struct resource size;
    int32_t priority; /* Each size has its own, because stock keeps only one size for a priority. */
    int64_t run_ms;   /* Or RUNS_FOR_EVER. */
    int host_count;
    int64_t hosts[WANT_HOSTS]; /* The indexes of the nodes that it prefers. */
    bool absent_host;          /* It takes ABSENT_HOST and nothing else. */
};

/* `app` counts the applications that are not blocked, and `turn` their asks. */
struct want want_standing(const struct options *options, int64_t app);
struct want want_task(const struct options *options, const struct phase *phase, int64_t turn);
struct want want_blocked(const struct options *options, enum blocked_by blocked_by);

/* `request->ask` must have room for WANT_REQUESTS_MAX more. */
void want_add_asks(const struct want *want, int64_t count, const struct nodes *nodes,
                   Pb__AllocateRequest *request, struct arena *arena);
