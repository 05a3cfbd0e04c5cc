#include "common/access.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

#define MAPPING_KEY "hadoop.security.group.mapping"
#define OVERRIDES_KEY "hadoop.user.group.static.mapping.overrides"
#define SECURITY "org.apache.hadoop.security."

enum { ENTRY_FIRST_BYTES = 4096, ENTRY_MAX_BYTES = 64 << 20, GROUPS_FIRST = 64 };

static int read_admins(struct config *config, struct admins *admins, struct error *err)
{
    const char *text, *user;
    int rc = config_untrimmed(config, "yarn.admin.acl", "*", &text, err);
    if (rc < 0 || (rc = config_string(config, "user.name", "", &user, err)) < 0)
        return rc;
    admins->daemon_user = arena_strdup(&admins->arena, user);
    if (!admins->daemon_user || acl_parse(&admins->arena, text, &admins->acl) < 0)
        return error_sys(err, -ENOMEM, "yarn.admin.acl");
    return 0;
}

bool admins_include(const struct admins *admins, const struct identity *who)
{
    return acl_allows(&admins->acl, who) || (*who->user && strcmp(who->user, admins->daemon_user) == 0);
}

static bool has_user(const void *identity, const void *user)
{
    return strcmp(((const struct identity *)identity)->user, user) == 0;
}

const char *const *group_rules_override(const struct group_rules *rules, const char *user)
{
    const struct identity *found = table_find(&rules->overrides, hash_string(user), has_user, user);
    return found ? found->groups : NULL;
}

static char *trimmed(char *text)
{
    text += strspn(text, " \t\r\n");
    size_t len = strlen(text);
    while (len > 0 && strchr(" \t\r\n", text[len - 1]))
        text[--len] = '\0';
    return text;
}

/* Takes "USER=GROUP,GROUP", which is in the arena. */
static int add_override(struct group_rules *rules, char *entry)
{
    const char *user = trimmed(strsep(&entry, "="));
    if (!*user || (entry && strchr(entry, '=')))
        return -EINVAL;
    struct identity *known = table_find(&rules->overrides, hash_string(user), has_user, user);
    struct identity *identity = known ? known : ARENA_NEW(&rules->arena, struct identity);
    const char **groups = ARENA_ARRAY(&rules->arena, const char *, (entry ? strlen(entry) : 0) / 2 + 2);
    if (!identity || !groups)
        return -ENOMEM;
    *identity = (struct identity){user, groups};
    for (char *group; (group = strsep(&entry, ","));)
        if (*(group = trimmed(group)))
            *groups++ = group;
    return known ? 0 : table_add(&rules->overrides, hash_string(user), identity);
}

static int read_overrides(struct config *config, struct group_rules *rules, struct error *err)
{
    const char *text;
    int rc = config_string(config, OVERRIDES_KEY, "dr.who=;", &text, err);
    if (rc < 0)
        return rc;
    char *rest = arena_strdup(&rules->arena, text);
    rc = rest ? 0 : -ENOMEM;
    for (char *entry; rc == 0 && (entry = strsep(&rest, ";"));)
        if (*trimmed(entry))
            rc = add_override(rules, entry);
    if (rc == -EINVAL)
        return config_reject(config, OVERRIDES_KEY, err, "expected USER=GROUP,GROUP;USER=GROUP");
    return rc < 0 ? error_sys(err, rc, OVERRIDES_KEY) : 0;
}

static int read_group_rules(struct config *config, struct group_rules *rules, struct error *err)
{
    static const char *const system_classes[] = {SECURITY "JniBasedUnixGroupsMappingWithFallback",
                                                 SECURITY "JniBasedUnixGroupsMapping",
                                                 SECURITY "ShellBasedUnixGroupsMapping"};
    const char *class;
    int64_t cache_s, empty_cache_s;
    int rc = config_string(config, MAPPING_KEY, system_classes[0], &class, err);
    if (rc < 0 ||
        (rc = config_int(config, "hadoop.security.groups.cache.secs", 300, 0, INT32_MAX, &cache_s, err)) <
            0 ||
        (rc = config_int(config, "hadoop.security.groups.negative-cache.secs", 30, INT32_MIN, INT32_MAX,
                         &empty_cache_s, err)) < 0)
        return rc;
    rules->cache_ms = cache_s * 1000;
    rules->empty_cache_ms = empty_cache_s * 1000;
    bool is_foreign = true;
    for (size_t i = 0; i < ARRAY_LEN(system_classes); i++)
        is_foreign &= strcmp(class, system_classes[i]) != 0;
    if (is_foreign && !(rules->foreign_class = arena_strdup(&rules->arena, class)))
        return error_sys(err, -ENOMEM, MAPPING_KEY);
    return read_overrides(config, rules, err);
}

int group_rules_check(const struct group_rules *rules, const char *dependent, struct error *err)
{
    if (!rules->foreign_class)
        return 0;
    return error_set(err, -ENOTSUP,
                     "%s needs users' groups, and " MAPPING_KEY " is %s, which Heddle lacks: it takes groups "
                     "only from the system, as `id` does",
                     dependent, rules->foreign_class);
}

int access_from_config(struct config *config, struct access *access, struct error *err)
{
    *access = (struct access){0};
    int rc = config_bool(config, "yarn.acl.enable", false, &access->has_acls, err);
    if (rc < 0 || (rc = read_admins(config, &access->admins, err)) < 0 ||
        (rc = read_group_rules(config, &access->groups, err)) < 0)
        return rc;
    if (acl_needs_groups(&access->admins.acl))
        return group_rules_check(&access->groups, "yarn.admin.acl", err);
    /* Any application may bring ACLs that name groups. */
    return access->has_acls ? group_rules_check(&access->groups, "yarn.acl.enable", err) : 0;
}

void access_fini(struct access *access)
{
    arena_fini(&access->admins.arena);
    arena_fini(&access->groups.arena);
    table_fini(&access->groups.overrides);
    *access = (struct access){0};
}

/* -ENOENT for an unknown user. */
static int primary_group(const char *user, gid_t *gid)
{
    int rc = ERANGE;
    for (size_t size = ENTRY_FIRST_BYTES; rc == ERANGE && size <= ENTRY_MAX_BYTES; size *= 4) {
        char *scratch = malloc(size);
        struct passwd entry, *found = NULL;
        rc = scratch ? getpwnam_r(user, &entry, scratch, size, &found) : ENOMEM;
        if (found)
            *gid = entry.pw_gid;
        else if (rc == 0)
            rc = ENOENT;
        free(scratch);
    }
    return -rc;
}

/* A group without a name goes by its number. */
static int group_name(gid_t gid, struct arena *arena, const char **name)
{
    int rc = ERANGE;
    for (size_t size = ENTRY_FIRST_BYTES; rc == ERANGE && size <= ENTRY_MAX_BYTES; size *= 4) {
        char *scratch = malloc(size);
        struct group entry, *found = NULL;
        rc = scratch ? getgrgid_r(gid, &entry, scratch, size, &found) : ENOMEM;
        if (rc == 0)
            *name = found ? arena_strdup(arena, entry.gr_name) : arena_printf(arena, "%u", gid);
        free(scratch);
    }
    return rc == 0 && !*name ? -ENOMEM : -rc;
}

static int list_groups(const char *user, gid_t primary, struct arena *arena, const char *const **groups)
{
    gid_t *gids = NULL;
    int count = GROUPS_FIRST;
    for (int room = 0; count > room;) {
        room = count;
        if (!(gids = ARENA_ARRAY(arena, gid_t, (size_t)room)))
            return -ENOMEM;
        if (getgrouplist(user, primary, gids, &count) < 0 && count <= room)
            return -EIO;
    }
    const char **names = ARENA_ARRAY(arena, const char *, (size_t)count + 2);
    int rc = names ? group_name(primary, arena, names) : -ENOMEM;
    for (int i = 0, named = 1; rc == 0 && i < count; i++)
        if (gids[i] != primary)
            rc = group_name(gids[i], arena, &names[named++]);
    if (rc == 0)
        *groups = names;
    return rc;
}

int groups_of_user(const char *user, struct arena *arena, const char *const **groups, struct error *err)
{
    static const char *const none[] = {NULL};
    gid_t primary = 0;
    int rc = primary_group(user, &primary);
    if (rc == -ENOENT) {
        *groups = none;
        return 0;
    }
    if (rc == 0)
        rc = list_groups(user, primary, arena, groups);
    return rc < 0 ? error_sys(err, rc, "looking up the groups of user %s", user) : 0;
}
