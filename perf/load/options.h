/* What one run of the load generator is to do, from its command line and the cluster's configuration. */
#pragma once

#include "common/endpoint.h"
#include "common/resource.h"

enum { POLL_AS_SPARK = 0, PHASES_MAX = 32, NODES_MAX = 1000000 };

/* A stretch of steady load, with figures of its own in the report. */
struct phase {
    const char *name;
    int64_t ms;
    int64_t asks_per_second;
    int64_t poll_ms; /* Between an ApplicationMaster's calls while its ask is unmet, or POLL_AS_SPARK. */
    bool short_heartbeats;
};

/* Strings are borrowed from the command line or from `config`. */
struct options {
    struct config *config;
    struct endpoint rm[RM_SERVICE_COUNT];
    int64_t heartbeat_ms;
    const char *user;
    const char *script; /* A file to play in place of the phases, or NULL. */

    int64_t nodes, containers_per_node;
    struct resource node_size, container_size;

    int64_t apps, blocked_apps;
    const char *const *queues;
    size_t queue_count;
    int64_t ask_size, task_ms;

    struct phase phases[PHASES_MAX];
    size_t phase_count;
    int64_t timeout_ms; /* For each stage that is not a phase, and for each call. */
    int64_t rm_pid;     /* Zero if not given. */
    bool skip_teardown;
};

/* Returns zero, one if it has answered --help, or a negative errno. Call options_fini in every case. */
int options_parse(struct options *options, int argc, char **argv, struct error *err);
void options_fini(struct options *options);
