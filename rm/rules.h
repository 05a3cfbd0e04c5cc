/* What an operator may change while the ResourceManager runs. A zeroed `struct rules` is empty. */
#pragma once

#include "common/access.h"
#include "common/queues/load.h"
#include "rm/world/hosts.h"

struct rules {
    struct queue_tree *tree;
    struct host_lists *hosts;
    struct access access;
};

/* Reads them all, for the start, and logs the warnings. Call rules_fini even after a failure. */
int rules_load(struct config *config, const char *conf_dir, struct rules *rules, struct error *err);
void rules_fini(struct rules *rules);

struct warnings {
    char **lines;
    size_t count;
};

/* Logs the warnings among `problems`, and appends them to the list, in `arena`. */
void warnings_add(struct warnings *warnings, const struct problems *problems, struct arena *arena);
