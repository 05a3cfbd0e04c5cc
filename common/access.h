/* Who administers the cluster, and which groups a user is in. */
#pragma once

#include "common/config.h"
#include "common/queues/acl.h"
#include "common/table.h"

struct admins {
    struct arena arena;
    struct acl acl;          /* yarn.admin.acl */
    const char *daemon_user; /* Always one of them, so that nobody can be locked out. */
};

struct group_rules {
    struct arena arena;
    struct table overrides; /* Of struct identity. */
    int64_t cache_ms, empty_cache_ms;
    const char *foreign_class; /* A hadoop.security.group.mapping that is not the system's; or NULL. */
};

struct access {
    bool has_acls; /* yarn.acl.enable */
    struct admins admins;
    struct group_rules groups;
};

/* Refuses ACLs that rest on a group mapping which Heddle lacks. Call access_fini even after a failure. */
int access_from_config(struct config *config, struct access *access, struct error *err);
void access_fini(struct access *access);

bool admins_include(const struct admins *admins, const struct identity *who);

/* Fails if the groups would have to come from a mapping that Heddle lacks. `dependent` says who needs them.
 */
int group_rules_check(const struct group_rules *rules, const char *dependent, struct error *err);
/* What hadoop.user.group.static.mapping.overrides gives the user, or NULL. */
const char *const *group_rules_override(const struct group_rules *rules, const char *user);

/* Asks the system, and so may block. The primary group comes first, and the list ends with NULL. An unknown
 * user has none. */
int groups_of_user(const char *user, struct arena *arena, const char *const **groups, struct error *err);
