/* The keys that site files may hold. Those that describe queues are known to common/queues instead. */
#pragma once

#include "common/base.h"

enum key_type { KEY_TEXT, KEY_BOOL, KEY_WHOLE, KEY_NUMBER };

struct heddle_key {
    const char *name; /* A pattern, as for fnmatch. */
    enum key_type type;
    const char *only; /* The values with which the daemons start, joined by " or "; or NULL. */
};

/* Every key that Heddle acts on, ending with an empty one. A test keeps it in step with the sources. */
extern const struct heddle_key heddle_keys[];

struct stock_keys {
    const char *prefix;
    const char *names; /* What follows the prefix, each followed by a space. */
};

/* Ends with an empty one. */
extern const struct stock_keys stock_keys[];
