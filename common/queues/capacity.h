/* The Capacity policy's keys, as its files share them. */
#pragma once

#include "common/queues/keys.h"

#define CAPACITY "yarn.scheduler.capacity."
#define LABELS "accessible-node-labels"
#define MANAGED "auto-create-child-queue."
#define FLEXIBLE "auto-queue-creation-v2."
#define SUBMIT_ACL "acl_submit_applications"
#define ADMINISTER_ACL "acl_administer_queue"
#define AM_PERCENT "maximum-am-resource-percent"

/* ---- capacity.c: the tree as a whole ---- */

void capacity_read(const struct reader *r);

/* ---- capacity_keys.c ---- */

/* The key that holds a property of the queue at `path`: its own, or a template's for a dynamic queue. If none
 * is set, the one that an operator would set. */
struct key capacity_key_at(const struct queue_tree *tree, const char *path, enum queue_origin origin,
                           const char *property);
struct key capacity_key(const struct queue_tree *tree, const struct queue_spec *queue, const char *property);
struct key capacity_label_key(const struct queue_tree *tree, const struct queue_spec *queue,
                              const char *label, const char *property);
/* How many levels of dynamic queues there may be beneath `path`. */
int64_t capacity_depth_limit(const struct queue_tree *tree, const char *path);
/* Warns of each of the policy's keys that nothing has read, and of any other such key in its file. */
void capacity_report_unread(const struct reader *r);

/* ---- capacity_queue.c ---- */

/* Fills a queue whose parent is filled, and whose is_parent is set. */
void capacity_read_queue(const struct reader *r, struct queue_spec *queue);
/* Lists the users that any key gives a weight. Call it before the first queue is read. */
void capacity_find_user_weights(const struct reader *r);

/* ---- capacity_shares.c ---- */

void capacity_read_shares(const struct reader *r, struct queue_spec *queue);
/* Checks that the shares of the children fit together. */
void capacity_check_children(const struct reader *r, struct queue_spec *parent);

/* ---- capacity_mappings.c reads the rules, and capacity_place.c applies them ---- */

struct mapping {
    struct mapping *next;
    enum mapping_subject { MATCH_USER, MATCH_GROUP, MATCH_APPLICATION } subject;
    const char *pattern; /* NULL matches all. */
    enum mapping_action {
        MAP_SKIP,
        MAP_TO_DEFAULT,
        MAP_REJECT,
        MAP_TO_TARGET,
        MAP_SET_DEFAULT
    } action,
        fallback;
    const char *target; /* A path whose parts may be variables. */
    bool may_create;
};

void capacity_read_mappings(const struct reader *r);
/* Gives the full path of a name that starts at any queue. */
int capacity_expand(const struct queue_tree *tree, const char *name, char path[QUEUE_PATH_MAX],
                    struct error *err);
/* The same for a leaf that exists or, if `may_create`, could. */
int capacity_resolve(const struct queue_tree *tree, const char *name, bool may_create,
                     char path[QUEUE_PATH_MAX], struct error *err);
int capacity_place(const struct queue_tree *tree, const struct placement_request *request,
                   char path[QUEUE_PATH_MAX], struct error *err);
/* Whether a leaf may be made `levels` beneath `nearest`, which is a parent. */
int capacity_check_creatable(const struct queue_tree *tree, const struct queue_spec *nearest, int levels,
                             struct error *err);
/* Whether the newest child of its parent is one too many. */
int capacity_check_room(const struct queue_tree *tree, const struct queue_spec *child, struct error *err);
