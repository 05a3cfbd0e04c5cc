/* Reads the Fair policy: its keys in the site files, and the top level of the allocation file. */
#include "common/queues/fair.h"

/* Stock looks for idle queues as often as it looks at the file. */
enum { IDLE_QUEUE_MS = 10000 };

enum top_element {
    TOP_QUEUE,
    TOP_POOL,
    TOP_USER,
    TOP_RULES,
    TOP_USER_APPS,
    TOP_QUEUE_APPS,
    TOP_MAXIMUM,
    TOP_AM_SHARE,
    TOP_POLICY,
    TOP_MODE,
    TOP_MIN_SHARE_TIMEOUT,
    TOP_FAIR_SHARE_TIMEOUT,
    TOP_OLD_FAIR_SHARE_TIMEOUT,
    TOP_THRESHOLD,
    TOP_COUNT,
};

static const char *const top_names[TOP_COUNT + 1] = {
    [TOP_QUEUE] = "queue",
    [TOP_POOL] = "pool",
    [TOP_USER] = "user",
    [TOP_RULES] = "queuePlacementPolicy",
    [TOP_USER_APPS] = "userMaxAppsDefault",
    [TOP_QUEUE_APPS] = "queueMaxAppsDefault",
    [TOP_MAXIMUM] = "queueMaxResourcesDefault",
    [TOP_AM_SHARE] = "queueMaxAMShareDefault",
    [TOP_POLICY] = "defaultQueueSchedulingPolicy",
    [TOP_MODE] = "defaultQueueSchedulingMode",
    [TOP_MIN_SHARE_TIMEOUT] = "defaultMinSharePreemptionTimeout",
    [TOP_FAIR_SHARE_TIMEOUT] = "defaultFairSharePreemptionTimeout",
    [TOP_OLD_FAIR_SHARE_TIMEOUT] = "fairSharePreemptionTimeout",
    [TOP_THRESHOLD] = "defaultFairSharePreemptionThreshold",
};

static void read_site_keys(const struct reader *r)
{
    struct queue_tree *tree = r->tree;
    int64_t node = key_millionths(r, FAIR "locality.threshold.node", -MILLION);
    int64_t rack = key_millionths(r, FAIR "locality.threshold.rack", -MILLION);
    if (node >= 0 && rack >= 0)
        tree->locality = (struct locality_spec){.node_threshold = MIN(node, MILLION),
                                                .rack_threshold = MIN(rack, MILLION)};
    else if (node > 0 || rack > 0)
        key_warn(r, node > 0 ? FAIR "locality.threshold.node" : FAIR "locality.threshold.rack",
                 "it has no effect unless the node and the rack threshold are both set");
    tree->preemption = (struct preemption_spec){
        .is_enabled = key_bool(r, FAIR "preemption", false),
        .interval_ms = clamp(key_long(r, FAIR "update-interval-ms", 500), 1, LONGEST_MS),
        .warning_ms = clamp(key_int(r, FAIR "waitTimeBeforeKill", 15000), 0, LONGEST_MS),
        .utilization_threshold = clamp(
            key_millionths(r, FAIR "preemption.cluster-utilization-threshold", MILLION * 8 / 10), 0, MILLION),
    };
    tree->detail->fair_defaults->preempts_ams = key_bool(r, FAIR "am.preemption", true);
    tree->detail->fair_defaults->size_based_weight = key_bool(r, FAIR "sizebasedweight", false);
    tree->idle_queue_ms = IDLE_QUEUE_MS;
}

static void read_user(const struct reader *r, const xmlNode *element, struct user_apps_limit *limits)
{
    const char *user = element_attribute(r, element, "name");
    EACH_ELEMENT(child, element) {
        if (!text_is(element_name(child), "maxRunningApps")) {
            element_ignore(r, child, WORDS("maxRunningApps"));
            continue;
        }
        size_t at = 0;
        while (at < r->tree->user_apps_limit_count && !text_is(limits[at].user, user))
            at++;
        r->tree->user_apps_limit_count = MAX(r->tree->user_apps_limit_count, at + 1);
        limits[at].user = user;
        element_running_apps(r, child, &limits[at].max_running_apps);
    }
}

static void read_default_ordering(const struct reader *r, const xmlNode *element)
{
    enum ordering ordering = ORDER_FAIR;
    element_ordering(r, element, &ordering);
    if (ordering == ORDER_FIFO)
        element_error(r, element, "the default cannot be fifo, which is only for leaf queues");
    else
        r->tree->detail->fair_defaults->ordering = ordering;
}

/* `last` has the last element of each name, or NULL. */
static void read_defaults(const struct reader *r, const xmlNode *const last[TOP_COUNT])
{
    struct fair_defaults *defaults = r->tree->detail->fair_defaults;
    if (last[TOP_USER_APPS])
        element_running_apps(r, last[TOP_USER_APPS], &r->tree->default_user_max_running_apps);
    if (last[TOP_QUEUE_APPS])
        element_running_apps(r, last[TOP_QUEUE_APPS], &defaults->max_running_apps);
    if (last[TOP_MAXIMUM])
        defaults->has_maximum =
            element_resources(r, last[TOP_MAXIMUM], RESOURCE_UNLIMITED, &defaults->maximum);
    if (last[TOP_AM_SHARE])
        element_am_share(r, last[TOP_AM_SHARE], &defaults->am_share);
    if (last[TOP_MIN_SHARE_TIMEOUT])
        element_timeout(r, last[TOP_MIN_SHARE_TIMEOUT], &defaults->min_share_timeout_ms);
    const xmlNode *timeout =
        last[TOP_FAIR_SHARE_TIMEOUT] ? last[TOP_FAIR_SHARE_TIMEOUT] : last[TOP_OLD_FAIR_SHARE_TIMEOUT];
    if (timeout)
        element_timeout(r, timeout, &defaults->fair_share_timeout_ms);
    if (last[TOP_THRESHOLD])
        element_millionths(r, last[TOP_THRESHOLD], 0, MILLION, &defaults->fair_share_threshold);
}

static void read_allocations(const struct reader *r, const xmlNode *allocations,
                             const xmlNode *last[TOP_COUNT])
{
    struct queue_tree *tree = r->tree;
    struct user_apps_limit *limits =
        ARENA_ARRAY(&tree->arena, struct user_apps_limit, xmlChildElementCount((xmlNode *)allocations) + 1);
    tree->user_apps_limits = limits;
    const xmlNode *root = NULL;
    size_t queue_count = 0;
    EACH_ELEMENT(child, allocations) {
        int which = words_find(top_names, element_name(child));
        if (which < 0) {
            element_ignore(r, child, top_names);
            continue;
        }
        last[which] = child;
        if (which == TOP_QUEUE || which == TOP_POOL) {
            bool is_root = strcasecmp(element_attribute(r, child, "name"), ROOT) == 0;
            root = is_root ? child : root;
            queue_count++;
            fair_read_queue(r, is_root ? NULL : tree->queues[0], child);
        } else if (which == TOP_USER && limits) {
            read_user(r, child, limits);
        } else if (which == TOP_POLICY || which == TOP_MODE) {
            read_default_ordering(r, child);
        }
    }
    if (root && queue_count > 1)
        element_error(r, root, "no other queue may stand beside the root; move the others into it");
}

void fair_read(const struct reader *r, const xmlNode *allocations)
{
    struct queue_tree *tree = r->tree;
    struct fair_defaults *defaults = tree->detail->fair_defaults =
        ARENA_NEW(&tree->arena, struct fair_defaults);
    if (!defaults)
        return;
    *defaults = (struct fair_defaults){
        .max_running_apps = NO_LIMIT,
        .am_share = MILLION / 2,
        .min_share_timeout_ms = NO_LIMIT,
        .fair_share_timeout_ms = NO_LIMIT,
        .fair_share_threshold = MILLION / 2,
        .ordering = ORDER_FAIR,
    };
    read_site_keys(r);
    const xmlNode *last[TOP_COUNT] = {0};
    if (allocations && !text_is(element_name(allocations), "allocations"))
        element_error(r, allocations, "the outermost element must be <allocations>");
    else if (allocations)
        read_allocations(r, allocations, last);
    read_defaults(r, last);
    for (size_t i = 0; i < tree->queue_count; i++)
        fair_settle_queue(r, tree->queues[i]);
    fair_read_rules(r, last[TOP_RULES]);
}
