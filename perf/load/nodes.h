/* The fake NodeManagers. Where they share connections, neighbours in time do not, so that no two
 * heartbeats arrive in one read.
 *
 * Node i of n heartbeats at i/n of each interval. As in stock, a node has one call in flight at most, and a
 * container's exit causes an extra heartbeat. Unlike in stock, that does not shift the schedule, so every
 * ResourceManager gets the same load however slowly it answers. */
#pragma once

#include "perf/load/containers.h"

struct nodes;

struct nodes_census {
    int64_t registered;
    int64_t containers;   /* Running, or with an exit that is yet to be sent. */
    int64_t unannounced;  /* Of those, the ones whose present state no heartbeat has carried yet. */
    int64_t fewest, most; /* Containers on one node. */
};

/* Fails the run and returns NULL on failure. */
struct nodes *nodes_new(struct run *run);
void nodes_free(struct nodes *nodes);

/* Each node heartbeats from when it has registered until it unregisters. */
void nodes_register(struct nodes *nodes);
void nodes_unregister(struct nodes *nodes);
/* For an echo: the nodes make up their keys and containers. */
void nodes_beat_unregistered(struct nodes *nodes);
/* Ends a standing container, on another node as `turn` rises. */
void nodes_end_oldest(struct nodes *nodes, int64_t turn);
struct nodes_census nodes_census(const struct nodes *nodes);

/* Stands for the ApplicationMaster's startContainers, which the ResourceManager never sees. Fails the run if
 * the node is unknown or has no room. The container exits with zero after `run_ms`, unless RUNS_FOR_EVER. */
void nodes_start_container(struct nodes *nodes, const Pb__NodeId *node_id, struct container_id id,
                           const struct resource *size, int64_t run_ms);

/* For a script, whose nodes join one by one and heartbeat when told to. The first two wait for the replies.
 */
void nodes_add(struct nodes *nodes, const struct resource *size);
/* `order` is NULL, or has the index of every node. Those that have yet to join are passed over. */
void nodes_beat_in_turn(struct nodes *nodes, const int64_t *order);
void nodes_set_beating(struct nodes *nodes, bool is_on);
void nodes_stop_container(struct nodes *nodes, int64_t index, struct container_id id);
/* The index of a node, or -1. */
int64_t nodes_find(const struct nodes *nodes, const Pb__NodeId *node_id);
const char *nodes_host(const struct nodes *nodes, int64_t index);
const char *nodes_rack(const struct nodes *nodes, int64_t index, struct arena *arena);

#define DEFAULT_RACK_NAME "/default-rack"
/* A host name that no node has. */
#define ABSENT_HOST "127.255.255.254"
