/* Reads the Capacity policy: what holds for all queues, and the shape of the tree. */
#include "common/queues/capacity.h"

#define MONITOR "yarn.resourcemanager.scheduler.monitor."
#define PREEMPTION "yarn.resourcemanager.monitor.capacity.preemption."
#define WITHIN PREEMPTION "intra-queue-preemption."
#define PREEMPTION_POLICY "ProportionalCapacityPreemptionPolicy"
#define CALCULATORS "org.apache.hadoop.yarn.util.resource."

static void read_calculator(const struct reader *r)
{
    const char *key = CAPACITY "resource-calculator";
    const char *class = key_text(r, key, CALCULATORS "DefaultResourceCalculator");
    r->tree->memory_only = text_is(class, CALCULATORS "DefaultResourceCalculator");
    if (!r->tree->memory_only && !text_is(class, CALCULATORS "DominantResourceCalculator"))
        key_error(r, key, "expected " CALCULATORS "DefaultResourceCalculator or DominantResourceCalculator");
    if (r->tree->memory_only && r->tree->types.count > RESOURCE_FIRST_EXTRA)
        key_error(r, key, "the resource type %s needs " CALCULATORS "DominantResourceCalculator",
                  r->tree->types.type[RESOURCE_FIRST_EXTRA].name);
}

/* Gives whether preemption is among them. */
static bool read_monitors(const struct reader *r)
{
    struct queue_tree *tree = r->tree;
    bool are_enabled = tree->detail->monitors_enabled = key_bool(r, MONITOR "enable", false),
         preempts = false;
    const char *const *classes =
        words_split(&tree->arena, key_text(r, MONITOR "policies", PREEMPTION_POLICY), ",");
    for (; are_enabled && *classes; classes++) {
        if (text_ends_with(*classes, PREEMPTION_POLICY))
            preempts = true;
        else if (text_ends_with(*classes, ".QueueConfigurationAutoRefreshPolicy"))
            tree->watched_file = arena_strdup(&tree->arena, tree->detail->file);
        else if (!text_ends_with(*classes, ".AutoCreatedQueueDeletionPolicy") &&
                 !text_ends_with(*classes, ".QueueManagementDynamicEditPolicy"))
            key_warn(r, MONITOR "policies", "Heddle lacks %s", *classes);
    }
    return preempts;
}

static int64_t key_fraction(const struct reader *r, const char *key, int64_t fallback)
{
    return clamp(key_millionths(r, key, fallback), 0, MILLION);
}

static void read_preemption(const struct reader *r)
{
    bool is_monitored = read_monitors(r);
    const char *order = key_text(r, WITHIN "preemption-order-policy", "userlimit_first");
    r->tree->preemption = (struct preemption_spec){
        .is_enabled = !key_bool(r, PREEMPTION "observe_only", false) && is_monitored,
        .interval_ms = clamp(key_long(r, PREEMPTION "monitoring_interval", 3000), 1, LONGEST_MS),
        .warning_ms = clamp(key_long(r, PREEMPTION "max_wait_before_kill", 15000), 0, LONGEST_MS),
        .per_round = key_fraction(r, PREEMPTION "total_preemption_per_round", MILLION / 10),
        .natural_termination = key_fraction(r, PREEMPTION "natural_termination_factor", MILLION / 5),
        .ignored_over_capacity =
            MAX(0, key_millionths(r, PREEMPTION "max_ignored_over_capacity", MILLION / 10)),
        .within_threshold = key_fraction(r, WITHIN "minimum-threshold", MILLION / 2),
        .within_per_round = key_fraction(r, WITHIN "max-allowable-limit", MILLION / 5),
        .within_priority_first = strcasecmp(order, "priority_first") == 0,
    };
    if (is_monitored && !r->tree->preemption.within_priority_first &&
        strcasecmp(order, "userlimit_first") != 0)
        key_error(r, WITHIN "preemption-order-policy", "expected userlimit_first or priority_first");
    r->tree->detail->preempts_within = key_bool(r, WITHIN "enabled", false);
}

static void read_common_settings(const struct reader *r)
{
    struct queue_tree *tree = r->tree;
    struct tree_detail *detail = tree->detail;
    read_calculator(r);
    read_preemption(r);
    tree->locality = (struct locality_spec){
        .node_delay = clamp(key_int(r, CAPACITY "node-locality-delay", 40), -1, INT32_MAX),
        .rack_additional_delay =
            clamp(key_int(r, CAPACITY "rack-locality-additional-delay", -1), -1, INT32_MAX),
        .rack_full_reset = key_bool(r, CAPACITY "rack-locality-full-reset", true),
    };
    detail->is_legacy_mode = key_bool(r, CAPACITY "legacy-queue-mode.enabled", true);
    detail->max_apps = clamp(key_int(r, CAPACITY "maximum-applications", 10000), 0, INT32_MAX);
    detail->max_apps_per_queue = key_int(r, CAPACITY "global-queue-max-application", NO_LIMIT);
    tree->default_user_max_running_apps =
        running_apps_limit(key_int(r, CAPACITY "user.max-parallel-apps", INT32_MAX));
    tree->idle_queue_ms =
        1000 * clamp(key_long(r, CAPACITY FLEXIBLE "queue-expiration-time", 300), 0, INT32_MAX);
    key_int(r, CAPACITY FLEXIBLE "maximum-queue-depth", 0);
}

/* ---- What only the names of keys tell: labels, users, and whether groups matter ---- */

/* Gives the label in a key, or NULL. */
static const char *label_in(const struct reader *r, const char *key)
{
    const char *start = strstr(key, "." LABELS ".");
    if (!start)
        return NULL;
    start += strlen("." LABELS ".");
    const char *end = strchr(start, '.');
    if (!end)
        key_error(r, key, "expected .capacity or another property after the label");
    return end && end > start ? arena_printf(&r->tree->arena, "%.*s", (int)(end - start), start) : NULL;
}

/* Gives the user in "user.NAME.max-parallel-apps", or NULL. */
static const char *limited_user_in(const struct reader *r, const char *key)
{
    const char *user = text_after(key, CAPACITY "user."), *suffix = ".max-parallel-apps";
    return user && text_ends_with(user, suffix)
               ? arena_printf(&r->tree->arena, "%.*s", (int)(strlen(user) - strlen(suffix)), user)
               : NULL;
}

/* By its key alone, since it may be for a queue that does not exist yet. */
static bool names_groups(const struct reader *r, const char *key)
{
    AUTO_ARENA struct arena arena = {0};
    const char *text;
    struct acl acl;
    if (!strstr(key, ".acl_") || !r->tree->detail->acls_enabled)
        return false;
    if (config_untrimmed(r->tree->detail->config, key, "", &text, NULL) < 0 ||
        acl_parse(&arena, text, &acl) < 0)
        return true;
    return *text == '[' ? strcasestr(text, "group=") != NULL : acl_needs_groups(&acl);
}

static void survey_keys(const struct reader *r)
{
    struct queue_tree *tree = r->tree;
    struct config_item item;
    size_t key_count = 0, label_count = 0;
    while (config_next(tree->detail->config, &key_count, &item))
        continue;
    const char **labels = ARENA_ARRAY(&tree->arena, const char *, key_count + 1);
    struct user_apps_limit *limits = ARENA_ARRAY(&tree->arena, struct user_apps_limit, key_count + 1);
    for (size_t cursor = 0; labels && limits && config_next(tree->detail->config, &cursor, &item);) {
        if (!text_after(item.key, CAPACITY))
            continue;
        const char *label = label_in(r, item.key), *user = limited_user_in(r, item.key);
        if (label && !words_have(labels, label))
            labels[label_count++] = label;
        if (user)
            limits[tree->user_apps_limit_count++] =
                (struct user_apps_limit){user, running_apps_limit(key_int(r, item.key, INT32_MAX))};
    }
    tree->detail->labels = labels;
    tree->user_apps_limits = limits;
}

static void survey_acls(const struct reader *r)
{
    struct config_item item;
    for (size_t cursor = 0; config_next(r->tree->detail->config, &cursor, &item);)
        r->tree->needs_groups |= text_after(item.key, CAPACITY) && names_groups(r, item.key);
}

/* ---- The shape ---- */

static void add_children(const struct reader *r, struct queue_spec *queue)
{
    struct queue_tree *tree = r->tree;
    struct capacity_detail *capacity = &queue->detail->capacity;
    struct key key = capacity_key(tree, queue, "queues");
    for (const char *const *name = words_split(&tree->arena, key_text(r, key.text, ""), ","); *name; name++) {
        struct key path = key_printf("%s.%s", queue->path, *name);
        if (strchr(*name, '.'))
            key_complain(r, SEVERITY_REFUSED, key.text, "the name %s has a dot", *name);
        else if (strlen(path.text) >= QUEUE_PATH_MAX)
            key_complain(r, SEVERITY_REFUSED, key.text, "a path has at most %d bytes", QUEUE_PATH_MAX - 1);
        else if (tree_at(tree, path.text))
            key_warn(r, key.text, "%s is listed twice, and counts once", *name);
        else
            tree_add(tree, queue, *name, ORIGIN_FILE);
    }
    capacity->is_managed = key_bool(r, capacity_key(tree, queue, MANAGED "enabled").text, false);
    capacity->is_flexible = key_bool(r, capacity_key(tree, queue, FLEXIBLE "enabled").text, false);
    bool has_children = queue->first_child || capacity->is_managed || capacity->is_flexible;
    if (!has_children && !queue->parent)
        key_error(r, key.text, "the root needs at least one queue");
    queue->is_parent |= has_children;
}

/* Makes queues from the templates and takes them away, so that mistakes show now and not at a submission. */
static void try_templates(const struct reader *r, struct queue_spec *parent)
{
    struct queue_tree *tree = r->tree;
    const struct capacity_detail *capacity = &parent->detail->capacity;
    struct reader trial = {tree, r->problems, .only_warns = true};
    if (capacity->is_managed) {
        key_int(&trial, capacity_key(tree, parent, MANAGED "max-queues").text, 0);
        key_bool(r, capacity_key(tree, parent, MANAGED "fail-on-exceeding-parent-capacity").text, false);
    } else {
        key_int(&trial, capacity_key(tree, parent, FLEXIBLE "max-queues").text, 0);
        key_int(r, capacity_key(tree, parent, FLEXIBLE "maximum-queue-depth").text, 0);
    }
    const enum queue_origin origins[] = {capacity->is_managed ? ORIGIN_MANAGED_LEAF : ORIGIN_DYNAMIC_LEAF,
                                         ORIGIN_DYNAMIC_PARENT};
    for (size_t i = 0; i < (capacity->is_managed ? 1U : 2U); i++) {
        struct queue_spec *queue = tree_add(tree, parent, "*", origins[i]);
        if (!queue)
            return;
        queue->is_parent = origins[i] == ORIGIN_DYNAMIC_PARENT;
        capacity_read_queue(&trial, queue);
        if (capacity->is_managed)
            capacity_read_shares(r, queue);
        tree_discard(tree, queue->index);
    }
}

void capacity_read(const struct reader *r)
{
    struct queue_tree *tree = r->tree;
    read_common_settings(r);
    survey_keys(r);
    capacity_find_user_weights(r);
    for (size_t i = 0; i < tree->queue_count; i++) {
        add_children(r, tree->queues[i]);
        capacity_read_queue(r, tree->queues[i]);
    }
    for (size_t i = 0; i < tree->queue_count; i++) {
        struct queue_spec *queue = tree->queues[i];
        if (queue->first_child)
            capacity_check_children(r, queue);
        if (queue->detail->capacity.is_managed || queue->detail->capacity.is_flexible)
            try_templates(r, queue);
    }
    capacity_read_mappings(r);
    capacity_report_unread(r);
    survey_acls(r);
}
