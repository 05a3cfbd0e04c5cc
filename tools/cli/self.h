/* The running program and the person who ran it. */
#pragma once

#include <sys/types.h>

#include "common/arena.h"
#include "common/error.h"

/* The absolute path of this binary, in `arena`. */
int self_path(struct arena *arena, const char **path, struct error *err);

struct caller {
    uid_t uid;
    gid_t gid;
    const char *name; /* The uid in digits, if it has no account. */
    const char *home; /* NULL without an account. */
    bool through_sudo;
};

/* Under sudo this is the person who called sudo. Strings are in `arena`. */
int caller_find(struct arena *arena, struct caller *caller, struct error *err);
/* Under sudo, makes the caller's ids the effective ones, so that root never follows a path of theirs. */
int caller_become(const struct caller *caller, struct error *err);
/* Undoes caller_become. */
int caller_resign(const struct caller *caller);
/* Under sudo, and for a child about to exec: sets all ids for good, to root's or else to the caller's. */
int caller_settle(const struct caller *caller, bool as_root);
