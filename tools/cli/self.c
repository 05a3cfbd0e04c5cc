#include "tools/cli/self.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>

#include "tools/cli/units.h"

int self_path(struct arena *arena, const char **path, struct error *err)
{
    AUTO_FREE char *resolved = realpath("/proc/self/exe", NULL);
    if (!resolved || !(*path = arena_strdup(arena, resolved)))
        return error_sys(err, -errno, "find the heddle binary through /proc/self/exe");
    return 0;
}

static int id_from_sudo(const char *variable, int64_t *id, struct error *err)
{
    const char *text = getuid() == 0 ? getenv(variable) : NULL;
    if (text && *text && number_parse(text, 0, UINT32_MAX - 1, id) < 0)
        return error_set(err, -EINVAL, "%s is \"%s\", which is not an id", variable, text);
    return 0;
}

int caller_find(struct arena *arena, struct caller *caller, struct error *err)
{
    int64_t uid = getuid();
    int rc = id_from_sudo("SUDO_UID", &uid, err);
    if (rc < 0)
        return rc;
    const struct passwd *account = getpwuid((uid_t)uid);
    bool through_sudo = uid != getuid();
    int64_t gid = !through_sudo ? getgid() : account ? account->pw_gid : uid;
    if (through_sudo && (rc = id_from_sudo("SUDO_GID", &gid, err)) < 0)
        return rc;
    *caller = (struct caller){
        .uid = (uid_t)uid,
        .gid = (gid_t)gid,
        .name = account ? arena_strdup(arena, account->pw_name) : arena_printf(arena, "%u", (uid_t)uid),
        .home = account ? arena_strdup(arena, account->pw_dir) : NULL,
        .through_sudo = through_sudo,
    };
    return arena->failed ? error_sys(err, -ENOMEM, "look up user %u", (uid_t)uid) : 0;
}

int caller_become(const struct caller *caller, struct error *err)
{
    if (caller->through_sudo &&
        (initgroups(caller->name, caller->gid) < 0 || setegid(caller->gid) < 0 || seteuid(caller->uid) < 0))
        return error_sys(err, -errno, "act as %s, who called sudo", caller->name);
    return 0;
}

int caller_resign(const struct caller *caller)
{
    return caller->through_sudo && (seteuid(0) < 0 || setegid(getgid()) < 0) ? -errno : 0;
}

int caller_settle(const struct caller *caller, bool as_root)
{
    uid_t uid = as_root ? 0 : caller->uid;
    gid_t gid = as_root ? 0 : caller->gid;
    if (caller->through_sudo && (seteuid(0) < 0 || (as_root && setgroups(0, NULL) < 0) ||
                                 setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return -errno;
    return 0;
}
