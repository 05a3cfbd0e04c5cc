/* Builds a queue tree from the operator's files. This is the only part of common/queues that does I/O. */
#pragma once

#include "common/config.h"
#include "common/queues/problems.h"
#include "common/queues/spec.h"

/* Picks the policy by yarn.resourcemanager.scheduler.class or, without that key, by the file that `dir` has,
 * and reads capacity-scheduler.xml (over the keys of `site`) or Fair's allocation file. `dir` may be NULL.
 * The resource types, the cluster's minimum and maximum allocation, the highest priority and yarn.acl.enable
 * come from `site`, whose keys are marked as read.
 *
 * Appends to `problems`, warnings included, which the caller should log. -EINVAL if any of them refuses the
 * files (problems_verdict words that), or -ENOMEM. The tree borrows nothing, and may be handed to another
 * thread. */
int queue_tree_load(struct config *site, const char *dir, struct problems *problems,
                    struct queue_tree **tree);

/* The same without files. `settings` has a KEY=VALUE on each line, and a key that starts with "root." stands
 * for "yarn.scheduler.capacity.root.". `allocations` is the text of Fair's file. Either may be NULL. Without
 * yarn.resourcemanager.scheduler.class the policy is Fair if there are allocations, Capacity if root.queues
 * is set, and otherwise the one DRF queue. */
int queue_tree_from_text(const char *settings, const char *allocations, struct problems *problems,
                         struct queue_tree **tree);

/* Where a tree's files are. */
struct queue_files {
    const char *dir;
    /* Either of these names a file that is judged without its site files, and so picks the policy. What only
     * they could put right, such as an unknown resource type, is then a warning. */
    const char *capacity_file, *fair_file;
    bool site_only; /* A site file is judged alone, so no scheduler file is missed. */
};

/* For a checker. It gives a tree even if `problems` refuses it, with defaults in place of the bad values.
 * Fails only with -ENOMEM. */
int queue_tree_examine(struct config *site, const struct queue_files *files, struct problems *problems,
                       struct queue_tree **tree);

/* Accepts NULL. */
void queue_tree_free(struct queue_tree *tree);
