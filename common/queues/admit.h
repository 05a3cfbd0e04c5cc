/* Where a submission goes, whether it is allowed there, and on what terms. Nothing here does I/O or changes
 * the tree. An error's text is fit for the application's diagnostics. */
#pragma once

#include "common/queues/acl.h"
#include "common/queues/tree.h"

/* ---- Placement ---- */

struct placement_request {
    struct identity who; /* The groups may be left out unless tree->needs_groups. */
    const char *queue;   /* As submitted. NULL and "" mean "default". */
    const char *app_name;
};

struct placement {
    char path[QUEUE_PATH_MAX];
    const struct queue_spec *leaf;    /* NULL if queue_tree_create has yet to make it. */
    const struct queue_spec *nearest; /* The leaf, or its nearest ancestor that exists. */
};

/* Applies the mappings or placement rules. -EINVAL if they reject it, or the queue is unknown, ambiguous,
 * badly named or a parent. It heeds neither ACLs nor `is_stopped`. */
int queue_tree_place(const struct queue_tree *tree, const struct placement_request *request,
                     struct placement *placement, struct error *err);

/* ---- Access. These know where yarn.acl.enable matters, and nothing of yarn.admin.acl. ---- */

/* Whether a submit or administer ACL on the way to the root allows it, counting the ACLs that a queue yet to
 * be created would get. */
bool placement_may_submit(const struct queue_tree *tree, const struct placement *placement,
                          const struct identity *who);
bool queue_may_submit(const struct queue_tree *tree, const struct queue_spec *queue,
                      const struct identity *who);
bool queue_may_administer(const struct queue_tree *tree, const struct queue_spec *queue,
                          const struct identity *who);

/* ---- Terms ---- */

/* Whether asks in the queue may name the label. "" is always allowed. */
bool queue_may_use_label(const struct queue_spec *queue, const char *label);

/* The labels that the files give capacities for, ending with NULL. NULL itself means none. */
const char *const *queue_tree_labels(const struct queue_tree *tree);

/* The priority that an application gets: `requested`, or if that is NULL the default for the user or the
 * leaf; at most the cluster's highest. -EACCES if acl_application_max_priority forbids it. */
int queue_app_priority(const struct queue_tree *tree, const struct queue_spec *leaf,
                       const struct identity *who, const int32_t *requested, int32_t *priority,
                       struct error *err);

/* Replaces yarn.cluster.max-application-priority. */
void queue_tree_set_max_priority(struct queue_tree *tree, int32_t priority);

/* The weight that Capacity's file gives the queue in the default partition, or NO_LIMIT if it has none. */
int64_t queue_capacity_weight(const struct queue_spec *queue);

/* The lifetime in seconds of an application that asks for `requested_s` (zero or less for no wish), or
 * NO_LIMIT. */
int64_t queue_app_lifetime_s(const struct queue_spec *leaf, int64_t requested_s);

/* The most unfinished applications; a submission beyond one is rejected. Each may be NO_LIMIT. */
struct app_limits {
    int64_t cluster, queue, user; /* The last is for one user in the queue. */
};

/* `guarantee` and `capacity` are the leaf's and the cluster's, in the default partition. They matter only
 * where capacities are not plain percentages or weights. */
struct app_limits queue_app_limits(const struct queue_tree *tree, const struct queue_spec *leaf,
                                   const struct resource *guarantee, const struct resource *capacity);

/* What an ask for `size` is granted: at least the minimum, a multiple of the increment, at most `maximum`.
 * Where only memory counts, it has one vcore and nothing else, as in stock. */
struct resource queue_tree_round(const struct queue_tree *tree, const struct resource *size,
                                 const struct resource *maximum);

/* ---- Explaining ---- */

enum queue_limit {
    LIMIT_GUARANTEE,
    LIMIT_MAXIMUM,
    LIMIT_AM_SHARE,
    LIMIT_USER_FACTOR,
    LIMIT_USER_PERCENT,
    LIMIT_QUEUE_RUNNING_APPS,
    LIMIT_USER_RUNNING_APPS,
    LIMIT_CLUSTER_APPS,
    LIMIT_QUEUE_APPS,
    LIMIT_MAXIMUM_ALLOCATION,
    LIMIT_STATE,
    LIMIT_SUBMIT_ACL,
    LIMIT_LABELS,
    LIMIT_LIFETIME,
    LIMIT_LOCALITY_DELAY,
};

struct limit_key {
    char text[QUEUE_PATH_MAX + 256];
};

/* The key that sets the limit ("yarn.scheduler.capacity.root.a.maximum-capacity"), or the element
 * ("<maxResources> of root.a in fair-scheduler.xml"). For a default, it is the one that would set it. Empty
 * if the policy has no such limit. `label` and `user` may be NULL. */
struct limit_key queue_limit_key(const struct queue_tree *tree, const struct queue_spec *queue,
                                 enum queue_limit limit, const char *label, const char *user);
