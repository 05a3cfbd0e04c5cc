/* The system account that the daemon and the containers run as. */
#pragma once

#include <sys/types.h>

#include "common/arena.h"
#include "common/config.h"

struct account {
    const char *name;
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
};

/* Reads heddle.nodemanager.user. The groups are in `arena`. */
int account_from_config(struct config *config, struct arena *arena, struct account *account,
                        struct error *err);
/* Gives up root for good. Does nothing in a process that runs as the account already. */
int account_assume(const struct account *account, struct error *err);
