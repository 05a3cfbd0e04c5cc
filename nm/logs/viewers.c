#include "nm/logs/viewers.h"

#include <errno.h>
#include <string.h>

#include "common/log.h"

struct record {
    struct app_id app;
    struct list link;
    int64_t until_ms;
    const char *acl;
    char owner[]; /* And then the ACL. */
};

static bool is_of(const void *record, const void *app)
{
    return app_id_equal(((const struct record *)record)->app, *(const struct app_id *)app);
}

static struct record *find(const struct viewers *viewers, struct app_id app)
{
    return table_find(&viewers->by_app, app_id_hash(app), is_of, &app);
}

int viewers_note(struct viewers *viewers, struct app_id app, const char *owner,
                 const Pb__ContainerLaunchContext *context)
{
    if (find(viewers, app))
        return 0;
    const char *acl = " ";
    for (size_t i = 0; i < context->n_application_acls; i++)
        if (context->application_acls[i]->accesstype == PB__APPLICATION_ACCESS_TYPE__APPACCESS_VIEW_APP)
            acl = context->application_acls[i]->acl;
    size_t owner_bytes = strlen(owner) + 1, acl_bytes = strlen(acl) + 1;
    struct record *record = calloc(1, sizeof(*record) + owner_bytes + acl_bytes);
    if (!record || table_add(&viewers->by_app, app_id_hash(app), record) < 0) {
        free(record);
        return -ENOMEM;
    }
    record->app = app;
    memcpy(record->owner, owner, owner_bytes);
    record->acl = memcpy(record->owner + owner_bytes, acl, acl_bytes);
    return 0;
}

void viewers_end(struct viewers *viewers, struct app_id app, int64_t now_ms, int64_t until_ms)
{
    LIST_EACH(old, &viewers->ended, struct record, link) {
        if (old->until_ms >= now_ms)
            break;
        list_remove(&old->link);
        table_remove(&viewers->by_app, app_id_hash(old->app), old);
        free(old);
    }
    struct record *record = find(viewers, app);
    if (!record)
        return;
    record->until_ms = until_ms;
    list_remove(&record->link);
    list_append(&viewers->ended, &record->link);
}

struct audience viewers_of(const struct viewers *viewers, struct app_id app, struct arena *arena)
{
    const struct record *record = find(viewers, app);
    if (!record)
        return (struct audience){0};
    return (struct audience){arena_strdup(arena, record->owner), arena_strdup(arena, record->acl)};
}

void viewers_fini(struct viewers *viewers)
{
    TABLE_EACH(record, &viewers->by_app, struct record)
        free(record);
    table_fini(&viewers->by_app);
    *viewers = (struct viewers){0};
}

bool audience_includes(const struct audience *audience, const struct access *access, struct identity *who,
                       struct arena *arena)
{
    if (admins_include(&access->admins, who) || (audience->owner && strcmp(audience->owner, who->user) == 0))
        return true;
    AUTO_ARENA struct arena scratch = {0};
    struct acl acl = {0};
    struct error err;
    if (audience->acl && acl_parse(&scratch, audience->acl, &acl) < 0)
        return false;
    if (!who->groups && (acl_needs_groups(&acl) || acl_needs_groups(&access->admins.acl)) &&
        !(who->groups = group_rules_override(&access->groups, who->user)) &&
        groups_of_user(who->user, arena, &who->groups, &err) < 0)
        log_warn("%s", err.text);
    return acl_allows(&acl, who) || admins_include(&access->admins, who);
}
