/* The scheduler's own state, shared by its files and by nothing outside this folder but its tests.
 *
 *   root queue --lineup--> queues --lineup--> applications --lineup--> requests --> preferences --> places
 *
 * Wants flow up the lineups as sets of sizes. Whatever blocks a size takes it out of the flow, at the level
 * where it blocks, and puts it back on the event that could end the block:
 *
 *   no node has room           scheduler.no_room      until a node gains enough room
 *   a queue is at its maximum  member.blocked         until a container in it ends
 *   a policy's limit           member.blocked         until a container in its queue ends
 *   a wanted place is full     place.sleepers         until a node there gains enough room
 *   only blacklisted room      scheduler.shunning     until another node gains enough room
 */
#pragma once

#include "common/pool.h"
#include "common/table.h"
#include "scheduler/room.h"
#include "scheduler/scheduler.h"
#include "scheduler/sizes.h"

/* An application or a queue, as its parent sees it. */
struct member {
    struct bidder bidder;
    struct lineup lineup; /* Its requests, or its members. */
    size_set blocked;
    struct sched_queue *parent;
    struct list in_parent;
    struct standing standing;
};

struct sched_queue {
    struct member member;
    const struct policy *policy;
    struct list queues, apps; /* Of member.in_parent; one of them is empty. */
    struct list limited;      /* The applications that the policy holds back. */
    int32_t app_count;        /* With those of its descendants. */
    bool has_maximum;
    struct resource maximum;
    const char *name; /* The end of `path`. */
    char path[];
};

struct sched_app {
    struct member member;
    void *owner;
    struct table requests, blacklist;
    struct list wanting; /* Of request.in_wanting. */
    struct list in_limited;
    size_t preference_count;
};

/* Lives while it is wanted, prefers a place or has a container. */
struct request {
    struct bidder bidder;
    struct sched_app *app;
    struct request_key key;
    size_set bit; /* Of its size, while it is wanted. */
    int32_t wanted;
    uint32_t containers;
    bool relax_locality;
    struct table preferences;             /* By place. */
    struct list awake_hosts, awake_racks; /* Preferences that may have room. */
    struct list in_wanting, in_shunning;
};

struct preference {
    struct request *request;
    struct place *place;
    int32_t count;
    bool relax_locality;
    struct list
        link; /* Awake in its request, or asleep in its place; neither at a rack that does not relax. */
};

/* A host or a rack. Lives while a node, a preference or a blacklist names it. */
struct place {
    uint64_t hash;
    size_t references;
    struct room_index room; /* Of a rack. */
    struct list nodes;      /* Of a host. */
    struct list sleepers;
    struct resource *free; /* Of a rack: the sum over its nodes. */
    char name[];
};

struct sched_node {
    struct resource free;
    struct room_entry in_cluster, in_rack;
    struct place *host, *rack;
    struct list containers;
    int32_t container_count;
    bool paused;
    void *owner;
    struct list on_host;
    struct room_entry by_capacity;
    struct resource capacity;
};

struct scheduler {
    size_set no_room;
    struct sched_queue *root;
    struct room_index room, capacities;
    struct resource capacity;
    struct resource rank_basis; /* The capacity for which the ranks were computed. */
    int32_t node_count;
    uint64_t next_serial;
    bool charge_usage;
    struct table places, queues;
    struct list shunning; /* Of request.in_shunning. */
    struct pool containers, requests, preferences, nodes, levels;
    struct sizes sizes;
};

static inline bool place_is_rack(const struct place *place)
{
    return place->name[0] == '/';
}

/* members.c */
void member_join(struct scheduler *s, struct member *member, struct sched_queue *parent);
/* Brings the member's rank and wants up to date in its parent's lineup, and so on up to the root. */
void member_refresh(struct scheduler *s, struct member *member);
/* Lifts the blocks that less use in `leaf` could end. The caller refreshes. */
void queue_unblock(struct scheduler *s, struct sched_queue *leaf);
/* Call after the cluster's capacity has changed. */
void members_follow_capacity(struct scheduler *s);

#define EACH_ANCESTOR(at, start)                                                                             \
    for (struct member *at = (start); (at); (at) = (at)->parent ? &(at)->parent->member : NULL) /* NOLINT */

/* limits.c */
struct resource queue_room(const struct sched_queue *queue);
struct resource policy_room(const struct sched_app *app);

/* places.c */
struct place *place_find(const struct scheduler *s, const char *name);
struct place *place_acquire(struct scheduler *s, const char *name);
void place_release(struct scheduler *s, struct place *place);
bool app_blacklists(const struct sched_app *app, const struct place *place);
bool app_shuns(const struct sched_app *app, const struct sched_node *node);
/* A node with room for the request that its application does not shun: at `place`, or anywhere if that is
 * NULL. */
struct sched_node *place_find_node(const struct scheduler *s, const struct place *place,
                                   const struct request *request);

/* requests.c */
/* Brings the request's wants up to date in its application's lineup. The caller refreshes the application. */
void request_refresh(struct request *request);
/* Counts a grant on `node` against what the request wants. */
void request_satisfy(struct scheduler *s, struct request *request, const struct sched_node *node);
void request_free_if_idle(struct scheduler *s, struct request *request);
void preference_sleep(struct preference *preference);
/* Wakes what waits for room such as `node` now has. */
void requests_wake_for(struct scheduler *s, const struct sched_node *node);
/* Wakes all that the application's blacklist may have put to sleep. */
void requests_wake_app(struct scheduler *s, struct sched_app *app);

/* nodes.c */
/* Takes `times` (1 or -1) of `size` from the node's free room. */
void node_take(struct scheduler *s, struct sched_node *node, const struct resource *size, int times);

/* containers.c */
struct sched_container *container_grant(struct scheduler *s, struct request *request,
                                        struct sched_node *node);
