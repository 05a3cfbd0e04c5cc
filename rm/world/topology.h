/* Which rack a host is in, from the operator's script or table. */
#pragma once

#include "common/arena.h"
#include "common/config.h"

#define DEFAULT_RACK "/default-rack"

struct topology;

/* Leaves *topology NULL if neither is configured. A relative path starts at `conf_dir`. */
int topology_new(struct config *config, const char *conf_dir, struct topology **topology, struct error *err);
/* These two accept NULL. The second makes every script, running or to come, fail at once. */
void topology_free(struct topology *topology);
void topology_give_up(struct topology *topology);

/* Blocks; any thread may call it. `address` is the host's, or NULL. `asked_ms` is when the question arose, on
 * the monotonic clock: those that queued up behind a script that hung do not each wait for it again. A
 * failure is logged, and gives DEFAULT_RACK. NULL without memory. */
const char *topology_rack(struct topology *topology, const char *host, const char *address, int64_t asked_ms,
                          struct arena *arena);
