/* Decides which application gets which room on which node, and does nothing else: no system call, clock,
 * thread or log. Equal histories give equal plans.
 *
 * The caller reports events (a node joins, an application asks, a container ends) and then calls
 * scheduler_decide, which grants until nothing that is wanted and allowed fits anywhere. Several events may
 * come before one decision. A function that fails changes nothing.
 *
 * Neither events nor decisions visit nodes or applications that have no part in them, so the cost of a grant
 * grows with the logarithm of the cluster, and an application that is blocked costs nothing. */
#pragma once

#include "common/list.h"
#include "common/resource.h"
#include "scheduler/policy.h"

struct scheduler;
struct sched_queue;
struct sched_node;
struct sched_app;

/* The start of each container's memory. The rest, up to `container_bytes`, is the caller's and starts zeroed.
 */
struct sched_container {
    struct request *request;
    struct sched_node *node;
    struct list on_node;
    uint32_t used_memory_mb, used_millicores;
};

struct scheduler_options {
    const struct policy *root_policy;
    size_t container_bytes;
    bool charge_usage; /* Whether use beyond an allocation counts against its owner. */
};

/* NULL without memory. */
struct scheduler *scheduler_new(const struct scheduler_options *options);
/* Also frees the queues, nodes, applications and containers. Accepts NULL. */
void scheduler_free(struct scheduler *s);

/* ---- Decisions ---- */

struct plan {
    struct sched_container **grants; /* The caller's array. */
    size_t capacity, count;
};

/* Adds grants to `plan`. Call again while the plan comes back full. The grants that were made stand even if
 * it fails, which is only with -ENOMEM. */
int scheduler_decide(struct scheduler *s, struct plan *plan);

/* ---- Queues ---- */

struct queue_options {
    const char *name;
    const struct policy *policy;    /* Orders its child queues, or its applications. */
    uint32_t weight;                /* Against its siblings; zero means WEIGHT_ONE. */
    const struct resource *maximum; /* NULL for none. */
};

struct sched_queue *scheduler_root(struct scheduler *s);
/* -EEXIST for a name that is taken, -EINVAL for an empty one or one with a dot, -EBUSY if `parent` has
 * applications. */
int scheduler_queue_add(struct scheduler *s, struct sched_queue *parent, const struct queue_options *options,
                        struct sched_queue **queue);
/* By full path, or by the path below the root. */
struct sched_queue *scheduler_queue_find(struct scheduler *s, const char *path);
/* Walks all queues from the root, each parent before its children. NULL after the last. */
struct sched_queue *scheduler_queue_next(const struct sched_queue *queue);

struct queue_view {
    const char *path, *name;
    const struct sched_queue *parent;
    const struct policy *policy;
    const struct standing *standing;
    bool is_leaf;
    int32_t apps;
};

struct queue_view scheduler_queue_view(const struct sched_queue *queue);

/* ---- Nodes ---- */

/* Several nodes may share a host. A rack's name starts with a slash and a host's does not. `owner` is the
 * caller's. */
int scheduler_node_add(struct scheduler *s, const char *host, const char *rack,
                       const struct resource *capacity, void *owner, struct sched_node **node);
/* A paused node keeps its containers and counts in the capacity, but is granted nothing more. */
void scheduler_node_pause(struct scheduler *s, struct sched_node *node, bool paused);
/* Release its containers first. */
void scheduler_node_remove(struct scheduler *s, struct sched_node *node);

struct node_view {
    void *owner;
    struct resource allocated;
    const struct list *containers; /* Of sched_container.on_node. */
    int32_t container_count;
};

struct node_view scheduler_node_view(const struct sched_node *node);

struct cluster_view {
    struct resource capacity;
    struct resource largest; /* For each resource, the most that one node has. */
    int32_t nodes;
};

struct cluster_view scheduler_cluster_view(const struct scheduler *s);

/* ---- Applications ---- */

/* `queue` must be a leaf. A higher priority comes first where the policy heeds it. */
int scheduler_app_add(struct scheduler *s, struct sched_queue *queue, int32_t priority, void *owner,
                      struct sched_app **app);
/* Cancels all its asks and empties its blacklist. */
void scheduler_app_withdraw(struct scheduler *s, struct sched_app *app);
/* Release its containers first. */
void scheduler_app_remove(struct scheduler *s, struct sched_app *app);

/* What tells one of an application's requests from another. */
struct request_key {
    int32_t priority; /* Lower comes first. */
    bool am;
    int64_t id;
    struct resource size;
};

#define PLACE_ANY "*"

/* How many containers a request still wants at one place, as in YARN. The count at PLACE_ANY is the total.
 * The counts at hosts and racks say where they are preferred, and fall as containers are granted there. */
struct ask {
    struct request_key key;
    const char *place;
    int32_t count;
    /* False at PLACE_ANY confines the request to its racks and hosts; false at a rack confines it, within
     * that rack, to its hosts. */
    bool relax_locality;
};

int scheduler_ask(struct scheduler *s, struct sched_app *app, const struct ask *ask);
/* Keeps the application off a host or a rack, or lets it back. */
int scheduler_blacklist(struct scheduler *s, struct sched_app *app, const char *place, bool listed);

struct app_view {
    const struct standing *standing;
    size_t entries; /* Requests, preferred places and blacklisted places, which the caller should bound. */
};

struct app_view scheduler_app_view(const struct sched_app *app);
/* What more it could be granted now. */
struct resource scheduler_headroom(const struct scheduler *s, const struct sched_app *app);

enum wait_reason {
    WAIT_NONE, /* It wants nothing, or the next decision grants it. */
    WAIT_NO_NODES,
    WAIT_NO_NODE_LARGE_ENOUGH,
    WAIT_QUEUE_AT_MAX,
    WAIT_POLICY_LIMIT,
    WAIT_NO_ROOM,
    WAIT_BLACKLIST,
    WAIT_LOCALITY,
};

struct wait {
    enum wait_reason reason;
    struct resource size;  /* Of the request that waits. */
    struct resource bound; /* The largest node, the most room on a node, or what the limit leaves. */
    const struct sched_queue *queue; /* With WAIT_QUEUE_AT_MAX. */
};

/* Why the application's first request is not granted. */
struct wait scheduler_wait(const struct scheduler *s, const struct sched_app *app);

/* ---- Containers ---- */

/* Makes its request want one more, for a grant that is lost before its application has learnt of it. */
void scheduler_want_again(struct scheduler *s, struct sched_container *container);
/* Frees the container. */
void scheduler_release(struct scheduler *s, struct sched_container *container);
/* Sets what the container is measured to use. Zeros mean that nothing is known. */
void scheduler_measure(struct scheduler *s, struct sched_container *container, uint32_t memory_mb,
                       uint32_t millicores);

const struct request_key *scheduler_container_key(const struct sched_container *container);
void *scheduler_container_app(const struct sched_container *container);  /* The owner. */
void *scheduler_container_node(const struct sched_container *container); /* The owner. */
