/* Reads one Capacity queue, apart from its shares. */
#include "common/buf.h"
#include "common/queues/capacity.h"

#include <inttypes.h>

#define USER_SETTINGS "user-settings."
#define POLICY_PACKAGE "org.apache.hadoop.yarn.server.resourcemanager.scheduler.policy."
#define KEY(property) capacity_key(r->tree, queue, property).text

static void read_state(const struct reader *r, struct queue_spec *queue)
{
    const char *state = key_text(r, KEY("state"), NULL);
    queue->is_stopped = queue->parent && queue->parent->is_stopped;
    if (!state)
        return;
    if (strcasecmp(state, "STOPPED") == 0)
        queue->is_stopped = true;
    else if (strcasecmp(state, "RUNNING") != 0)
        key_error(r, KEY("state"), "expected RUNNING or STOPPED");
    else if (queue->is_stopped)
        key_error(r, KEY("state"), "its parent, %s, is STOPPED", queue->parent->path);
}

static void read_acl(const struct reader *r, struct queue_spec *queue, const char *property, struct acl *acl)
{
    const char *text = key_untrimmed(r, KEY(property), NULL);
    if (text)
        acl_parse(queue->detail->arena, text, acl);
}

static void read_labels(const struct reader *r, struct queue_spec *queue)
{
    const struct queue_spec *parent = queue->parent;
    const char *listed = key_untrimmed(r, KEY(LABELS), NULL);
    if (parent)
        queue->labels = listed ? words_split(queue->detail->arena, listed, ",") : parent->labels;
    for (const char *const *label = queue->labels; parent && *label; label++)
        if (!queue_may_use_label(parent, *label))
            key_error(r, KEY(LABELS), "its parent, %s, has no access to %s", parent->path, *label);

    struct key key = capacity_key(r->tree, queue, "default-node-label-expression");
    queue->default_label = key_text(r, key.text, NULL);
    bool inherits = parent && !key_is_set(r, key.text);
    for (const char *const *label = inherits ? parent->labels : NULL; label && *label; label++)
        inherits &= words_have(queue->labels, *label);
    if (inherits)
        queue->default_label = parent->default_label;
    if (!queue->is_parent && queue->default_label && !queue_may_use_label(queue, queue->default_label))
        key_error(r, key.text, "%s has no access to the label %s", queue->path, queue->default_label);
}

/* ---- The largest container ---- */

/* Takes "NAME=AMOUNT", where an amount of memory may end in M or G. */
static void read_allocation_pair(const struct reader *r, const char *key, const char *pair,
                                 struct resource *size)
{
    const char *equals = strchrnul(pair, '=');
    struct key name = key_printf("%.*s", (int)(equals - pair), pair);
    int type = type_named(r->tree, name.text);
    if (type < 0 && (text_is(name.text, "gpu") || text_is(name.text, "fpga")))
        type = type_named(r->tree, key_printf("yarn.io/%s", name.text).text);
    char *units = NULL;
    int64_t amount = *equals ? strtoll(equals + 1, &units, 10) : -1;
    if (amount < 0 || amount > RESOURCE_AMOUNT_MAX || units == equals + 1 ||
        !words_have(WORDS("", "m", "M", "Mi", "g", "G", "Gi"), units += strspn(units, " ")))
        key_error(r, key, "expected NAME=AMOUNT pairs, such as memory-mb=4G,vcores=2");
    else if (type < 0)
        key_complain(r, severity_against_site(r->tree), key, "yarn.resource-types does not list %s",
                     name.text);
    else
        size->amount[type] =
            type == RESOURCE_MEMORY && (*units == 'g' || *units == 'G') ? amount * 1024 : amount;
}

static void check_allocation(const struct reader *r, const char *key, int type, int64_t amount)
{
    int64_t most = r->tree->maximum_allocation.amount[type];
    if (amount > most)
        key_complain(r, severity_against_site(r->tree), key,
                     "the cluster's maximum allocation of %s is only %" PRId64,
                     r->tree->types.type[type].name, most);
}

static void read_maximum_allocation(const struct reader *r, struct queue_spec *queue)
{
    struct resource *size = &queue->maximum_allocation;
    struct key key = capacity_key(r->tree, queue, "maximum-allocation");
    const char *pairs = key_text(r, key.text, NULL);
    if (pairs) {
        *size = (struct resource){0};
        for (const char *const *pair = words_split(queue->detail->arena, pairs, ","); *pair; pair++)
            read_allocation_pair(r, key.text, *pair, size);
        for (int type = 0; type < r->tree->types.count; type++)
            check_allocation(r, key.text, type, size->amount[type]);
        if (size->amount[RESOURCE_MEMORY] == 0 || size->amount[RESOURCE_VCORES] == 0)
            key_warn(r, key.text, "what it leaves out is zero, so no container can start");
        return;
    }
    if (queue->parent)
        *size = queue->parent->maximum_allocation;
    for (int type = 0; type < RESOURCE_FIRST_EXTRA; type++) {
        key = capacity_key(r->tree, queue, type ? "maximum-allocation-vcores" : "maximum-allocation-mb");
        int64_t amount = key_int(r, key.text, -1);
        check_allocation(r, key.text, type, amount);
        if (amount != -1)
            size->amount[type] = MAX(amount, 0);
    }
}

/* ---- Lifetimes and priorities ---- */

static void read_lifetimes(const struct reader *r, struct queue_spec *queue)
{
    struct capacity_detail *own = &queue->detail->capacity;
    own->max_lifetime_s = key_long(r, KEY("maximum-application-lifetime"), -1);
    own->default_lifetime_s = key_long(r, KEY("default-application-lifetime"), -1);
    own->has_default_lifetime = own->default_lifetime_s >= 0;
    if (!queue->parent)
        return;
    const struct capacity_detail *above = &queue->parent->detail->capacity;
    if (own->max_lifetime_s < 0)
        own->max_lifetime_s = above->max_lifetime_s;
    if (own->max_lifetime_s > 0 && own->default_lifetime_s > own->max_lifetime_s)
        key_error(r, KEY("default-application-lifetime"), "the maximum lifetime is %" PRId64,
                  own->max_lifetime_s);
    if (!own->has_default_lifetime && above->has_default_lifetime)
        own->default_lifetime_s = MIN(above->default_lifetime_s, own->max_lifetime_s);
    own->has_default_lifetime |= above->has_default_lifetime;
    if (own->default_lifetime_s <= 0)
        own->default_lifetime_s = own->max_lifetime_s;
}

/* Takes "user=A,B group=C max_priority=N default_priority=N". */
static bool parse_priority_acl(struct arena *arena, const char *text, struct priority_acl *entry)
{
    const char *users = "", *groups = "";
    int64_t highest = INT64_MIN, usual = 0;
    for (const char *const *pair = words_split(arena, text, " \t\n"); *pair; pair++) {
        const char *const *sides = words_split(arena, *pair, "=");
        if (words_count(sides) < 2)
            continue;
        bool is_highest = strcasecmp(sides[0], "max_priority") == 0;
        if (strcasecmp(sides[0], "user") == 0)
            users = sides[1];
        else if (strcasecmp(sides[0], "group") == 0)
            groups = sides[1];
        else if ((!is_highest && strcasecmp(sides[0], "default_priority") != 0) ||
                 !parse_whole(sides[1], INT32_MIN, INT32_MAX, is_highest ? &highest : &usual))
            return false;
    }
    const char *acl = arena_printf(arena, "%s %s", users, groups);
    entry->highest = (int32_t)highest;
    entry->usual = (int32_t)MAX(usual, 0);
    return highest != INT64_MIN && (*users || *groups) && acl && acl_parse(arena, acl, &entry->acl) == 0;
}

static void read_priority_acls(const struct reader *r, struct queue_spec *queue)
{
    struct arena *arena = queue->detail->arena;
    struct priority_acl **tail = &queue->detail->capacity.priority_acls;
    struct key key = capacity_key(r->tree, queue, "acl_application_max_priority");
    const char *text = key_text(r, key.text, "*");
    if (!strchr(text, '[') && !text_is(text, "*"))
        key_warn(r, key.text, "it has no entry in square brackets, so it allows every priority");
    for (const char *const *part = words_split(arena, text, "]"); *part; part++) {
        const char *open = strchr(*part, '[');
        struct priority_acl *entry = open && open[1] ? ARENA_NEW(arena, struct priority_acl) : NULL;
        if (!entry)
            continue;
        if (!parse_priority_acl(arena, open + 1, entry))
            key_error(r, key.text, "expected [user=NAMES group=NAMES max_priority=N default_priority=N]");
        *tail = entry;
        tail = &entry->next;
    }
}

/* ---- Users ---- */

void capacity_find_user_weights(const struct reader *r)
{
    AUTO_BUF struct buf names = {0};
    struct config_item item;
    for (size_t cursor = 0; config_next(r->tree->detail->config, &cursor, &item);) {
        const char *user = text_after(item.key, CAPACITY) ? strstr(item.key, "." USER_SETTINGS) : NULL;
        if (!user || !text_ends_with(user += strlen("." USER_SETTINGS), ".weight"))
            continue;
        struct key line = key_printf("\n%.*s\n", (int)(strlen(user) - strlen(".weight")), user);
        if (!strstr(buf_text(&names), line.text))
            buf_puts(&names, line.text);
    }
    r->tree->detail->weighted_users = words_split(&r->tree->arena, buf_text(&names), "\n");
    r->tree->detail->ran_out_of_memory |= names.failed;
}

static struct key weight_key(const struct reader *r, const struct queue_spec *queue, const char *user)
{
    struct key property = key_printf(USER_SETTINGS "%s.weight", user), key;
    do
        key = capacity_key(r->tree, queue, property.text);
    while (!key_is_set(r, key.text) && (queue = queue->parent));
    return key;
}

static void read_user_weights(const struct reader *r, struct queue_spec *queue)
{
    const char *const *users = r->tree->detail->weighted_users;
    struct user_weight *weights = NULL;
    for (const char *const *user = users; *user; user++) {
        struct key key = weight_key(r, queue, *user);
        if (!key_is_set(r, key.text))
            continue;
        if (!weights && !(weights = ARENA_ARRAY(queue->detail->arena, struct user_weight, words_count(user))))
            return;
        int64_t weight = key_millionths(r, key.text, MILLION), limit = queue->minimum_user_limit;
        if (!queue->is_parent && (weight < 0 || (limit > 0 && weight > MILLION * MILLION / limit)))
            key_error(r, key.text, "expected from 0 to 100 divided by the minimum-user-limit-percent of %s",
                      queue->path);
        weights[queue->user_weight_count++] = (struct user_weight){*user, MAX(weight, 0)};
    }
    queue->user_weights = weights;
}

static void read_user_limits(const struct reader *r, struct queue_spec *queue)
{
    int64_t percent = key_millionths(r, CAPACITY "minimum-user-limit-percent", WHOLE_PERCENT);
    percent = key_millionths(r, KEY("minimum-user-limit-percent"), percent);
    queue->minimum_user_limit = clamp(percent / 100, 0, MILLION);
    int64_t factor = key_millionths(r, CAPACITY "user-limit-factor", MILLION);
    factor = key_millionths(r, KEY("user-limit-factor"),
                            queue->detail->origin == ORIGIN_DYNAMIC_LEAF ? -MILLION : factor);
    if (factor <= 0 && factor != -MILLION)
        key_warn(r, KEY("user-limit-factor"), "a user gets one container at most; -1 would mean no limit");
    queue->user_limit_factor = factor == -MILLION ? NO_LIMIT : MAX(factor, 0);
}

/* ---- Order ---- */

static void read_parent_ordering(const struct reader *r, struct queue_spec *queue)
{
    const char *name = key_text(r, KEY("ordering-policy"), NULL);
    queue->ordering = queue->parent ? queue->parent->ordering : ORDER_UTILIZATION;
    if (!name)
        return;
    if (text_is(name, "utilization"))
        queue->ordering = ORDER_UTILIZATION;
    else if (text_is(name, "priority-utilization"))
        queue->ordering = ORDER_PRIORITY_UTILIZATION;
    else if (text_is(name, "fifo") || text_is(name, "fair"))
        key_warn(r, KEY("ordering-policy"),
                 "it has no effect on a parent queue, and stock YARN 3 refuses it; set it on the leaves");
    else
        key_error(r, KEY("ordering-policy"),
                  "expected utilization or priority-utilization for a parent queue");
}

static void read_leaf_ordering(const struct reader *r, struct queue_spec *queue)
{
    const char *name = key_text(r, KEY("ordering-policy"), "fifo");
    queue->ordering = ORDER_FIFO;
    if (text_is(name, "fair") || text_is(name, POLICY_PACKAGE "FairOrderingPolicy"))
        queue->ordering = ORDER_FAIR;
    else if (text_is(name, "fifo-with-partitions") || text_is(name, "fifo-for-pending-apps"))
        key_warn(r, KEY("ordering-policy"), "Heddle orders this queue as plain fifo");
    else if (!text_is(name, "fifo") && !text_is(name, POLICY_PACKAGE "FifoOrderingPolicy"))
        key_error(r, KEY("ordering-policy"), "expected fifo or fair for a leaf queue");
    queue->size_based_weight = key_bool(r, KEY("ordering-policy.fair.enable-size-based-weight"), false) &&
                               queue->ordering == ORDER_FAIR;
}

static void read_preemption(const struct reader *r, struct queue_spec *queue)
{
    const struct queue_spec *parent = queue->parent;
    bool is_spared = key_bool(r, KEY("disable_preemption"), parent && !parent->is_preemptable);
    bool spares_within = key_bool(r, KEY("intra-queue-preemption.disable_preemption"),
                                  parent && parent->detail->capacity.spares_within);
    queue->detail->capacity.spares_within = spares_within;
    queue->is_preemptable = r->tree->detail->monitors_enabled && !is_spared;
    queue->preempts_within = r->tree->detail->preempts_within && queue->is_preemptable && !spares_within;
}

void capacity_read_queue(const struct reader *r, struct queue_spec *queue)
{
    struct queue_detail *detail = queue->detail;
    read_state(r, queue);
    read_acl(r, queue, SUBMIT_ACL, &detail->submit_acl);
    read_acl(r, queue, ADMINISTER_ACL, &detail->administer_acl);
    read_labels(r, queue);
    capacity_read_shares(r, queue);
    read_maximum_allocation(r, queue);
    read_lifetimes(r, queue);
    read_preemption(r, queue);
    queue->priority = key_int(r, KEY("priority"), 0);
    queue->max_running_apps = running_apps_limit(
        key_int(r, KEY("max-parallel-apps"), key_int(r, CAPACITY "max-parallel-apps", INT32_MAX)));
    if (queue->is_dynamic)
        detail->may_expire = key_bool(r, KEY(FLEXIBLE "queue-auto-removal.enable"), true);
    if (queue->is_parent) {
        read_parent_ordering(r, queue);
    } else {
        read_leaf_ordering(r, queue);
        read_user_limits(r, queue);
        read_priority_acls(r, queue);
        detail->capacity.max_apps =
            clamp(key_int(r, KEY("maximum-applications"), NO_LIMIT), NO_LIMIT, INT32_MAX);
        detail->capacity.default_priority = key_int(r, KEY("default-application-priority"), 0);
    }
    read_user_weights(r, queue);
}
