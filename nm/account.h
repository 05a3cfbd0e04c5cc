/* A system account, for the daemon or for containers. */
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
struct passwd;
int account_of_entry(const struct passwd *entry, struct arena *arena, struct account *account);

/* Gives up root for good. Does nothing in a process that runs as the account already. */
int account_assume(const struct account *account, struct error *err);
/* The same, but acts as `runner` until seteuid(account->uid). It can then signal the runner's processes, and
 * they cannot signal it. */
int account_assume_for(const struct account *account, const struct account *runner, struct error *err);
/* Makes root act as the account, until seteuid(0) or account_assume. */
int account_borrow(const struct account *account, struct error *err);
