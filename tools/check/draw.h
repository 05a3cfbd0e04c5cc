/* Shows a queue tree with its effective limits. */
#pragma once

#include "common/queues/spec.h"
#include "tools/cli/json.h"

/* In both, `cluster` has zero for a resource whose total is not known. */
int tree_print(const struct queue_tree *tree, const struct resource *cluster, struct error *err);
/* An array, with parents before their children. */
json_t *tree_json(const struct queue_tree *tree, const struct resource *cluster);

const char *policy_name(enum scheduler_kind kind);
