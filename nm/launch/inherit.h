/* The variables that Hadoop's start scripts give a NodeManager, and that jobs count on inheriting. */
#pragma once

#include "common/arena.h"

/* The NodeManager's own value, or else the one that those scripts would work out, or else NULL. `conf_dir`
 * may be NULL. Warns if the value was meant to come from hadoop-env.sh or yarn-env.sh. */
const char *inherit_variable(const char *name, const char *conf_dir, struct arena *arena);
