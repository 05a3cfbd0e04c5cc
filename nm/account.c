#include "nm/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

#define USER_KEY "heddle.nodemanager.user"

static int find_groups(const struct passwd *entry, struct arena *arena, struct account *account)
{
    int count = 0;
    getgrouplist(entry->pw_name, entry->pw_gid, NULL, &count);
    account->groups = ARENA_ARRAY(arena, gid_t, (size_t)count);
    if (!account->groups || getgrouplist(entry->pw_name, entry->pw_gid, account->groups, &count) < 0)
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
    if (entry)
        *account = (struct account){
            .name = arena_strdup(arena, entry->pw_name) ?: name, .uid = entry->pw_uid, .gid = entry->pw_gid};
    if (geteuid() != 0 && account->uid != geteuid())
        return config_reject(config, USER_KEY, err, "only root can become another user, and this is uid %u",
                             geteuid());
    if (entry && find_groups(entry, arena, account) < 0)
        return config_reject(config, USER_KEY, err, "cannot list that user's groups");
    return 0;
}

int account_assume(const struct account *account, struct error *err)
{
    if (geteuid() == account->uid)
        return 0;
    if (setgroups((size_t)account->group_count, account->groups) < 0 ||
        setresgid(account->gid, account->gid, account->gid) < 0 ||
        setresuid(account->uid, account->uid, account->uid) < 0)
        return error_sys(err, -errno, "become uid %u", account->uid);
    return 0;
}
