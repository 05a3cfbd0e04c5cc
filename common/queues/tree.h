/* Finding, creating and removing queues, and replacing one tree by the next. Nothing here does I/O.
 *
 * Whatever changes a tree may move its array and renumber its queues, so call scheduler_configure next. The
 * queue_specs themselves never move. */
#pragma once

#include "common/queues/problems.h"
#include "common/queues/spec.h"

enum { QUEUE_PATH_MAX = 512 }; /* With the final NUL. */

/* By full path alone, or NULL. */
const struct queue_spec *queue_tree_at(const struct queue_tree *tree, const char *path);

/* By a name as a user gives it: a full path, or under Capacity the last part of one, or under Fair a path
 * without "root.". -ENOENT, or -ENOTUNIQ for an ambiguous name. */
int queue_tree_find(const struct queue_tree *tree, const char *name, const struct queue_spec **queue,
                    struct error *err);

/* Makes a dynamic leaf at a full path that queue_tree_place gave, and the parents that it lacks. Refuses, and
 * changes nothing, if the policy does not allow it there or the parent has its most children. */
int queue_tree_create(struct queue_tree *tree, const char *path, const struct queue_spec **leaf,
                      struct error *err);
/* Takes back the last queue_tree_create, which must be the last change. The specs last until the sweep. */
void queue_tree_undo_create(struct queue_tree *tree);

/* A question about a queue, by its full path, that only the caller can answer. */
typedef bool queue_test_fn(void *context, const char *path);

/* Removes the dynamic queues that have no children, may expire, and for which `is_idle` holds: it should mean
 * no applications now, and no submission for tree->idle_queue_ms. Returns how many. Their specs stay readable
 * until the sweep. */
size_t queue_tree_remove_idle(struct queue_tree *tree, queue_test_fn *is_idle, void *context);
/* Frees the queues that were removed. Call it once the scheduler has been configured without them. */
void queue_tree_sweep(struct queue_tree *tree);

/* Checks that `next`, freshly loaded, may replace `running`, and adds to it the queues that carry over: the
 * dynamic ones, and under Fair those that left the file but have applications. `has_apps` counts those of
 * descendants too. -EINVAL with the reasons in `problems`, or -ENOMEM; then free `next`. */
int queue_tree_succeed(struct queue_tree *next, const struct queue_tree *running, queue_test_fn *has_apps,
                       void *context, struct problems *problems);
