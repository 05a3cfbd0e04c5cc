#include "nm/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

#define USER_KEY "heddle.nodemanager.user"

int account_of_entry(const struct passwd *entry, struct arena *arena, struct account *account)
{
    *account = (struct account){
        .name = arena_strdup(arena, entry->pw_name), .uid = entry->pw_uid, .gid = entry->pw_gid};
    if (!account->name)
        return -ENOMEM;
    int count = 0;
    getgrouplist(account->name, account->gid, NULL, &count);
    account->groups = ARENA_ARRAY(arena, gid_t, (size_t)count);
    if (!account->groups || getgrouplist(account->name, account->gid, account->groups, &count) < 0)
        return -ENOMEM;
    account->group_count = count;
    return 0;
}

int account_from_config(struct config *config, struct arena *arena, struct account *account,
                        struct error *err)
{
    const char *name;
    int rc = config_string(config, USER_KEY, NULL, &name, err);
    if (rc < 0)
        return rc;
    if (!name && geteuid() == 0)
        return error_set(err, -EINVAL,
                         "started as root, it needs " USER_KEY ": the account to run containers as");
    if (!name && !(name = arena_printf(arena, "%u", geteuid())))
        return error_sys(err, -ENOMEM, "read " USER_KEY);

    unsigned long number = strtoul(name, NULL, 10);
    bool is_number = name[strspn(name, "0123456789")] == '\0' && number < (uid_t)-1;
    const struct passwd *entry = is_number ? getpwuid((uid_t)number) : getpwnam(name);
    if (!entry && !is_number)
        return config_reject(config, USER_KEY, err, "there is no such user");
    *account = (struct account){.name = name, .uid = (uid_t)number, .gid = (gid_t)number};
    if (entry && account_of_entry(entry, arena, account) < 0)
        return config_reject(config, USER_KEY, err, "cannot list that user's groups");
    if (geteuid() != 0 && account->uid != geteuid())
        return config_reject(config, USER_KEY, err, "only root can become another user, and this is uid %u",
                             geteuid());
    return 0;
}

/* `acting` gives the effective ids, and the others are `uid` and `gid`. */
static int become(const struct account *acting, uid_t uid, gid_t gid, struct error *err)
{
    if (getuid() == acting->uid && geteuid() == acting->uid)
        return 0;
    if (seteuid(0) < 0 || setgroups((size_t)acting->group_count, acting->groups) < 0 ||
        setresgid(gid, acting->gid, gid) < 0 || setresuid(uid, acting->uid, uid) < 0)
        return error_sys(err, -errno, "become uid %u", acting->uid);
    return 0;
}

int account_assume(const struct account *account, struct error *err)
{
    return become(account, account->uid, account->gid, err);
}

int account_assume_for(const struct account *account, const struct account *runner, struct error *err)
{
    return become(runner, account->uid, account->gid, err);
}

int account_borrow(const struct account *account, struct error *err)
{
    return become(account, 0, 0, err);
}
