/* The terms on which a leaf takes an application: its priority, lifetime and sizes, and how many there may
 * be.
 */
#include "common/queues/keys.h"

#include <errno.h>

int queue_app_priority(const struct queue_tree *tree, const struct queue_spec *leaf,
                       const struct identity *who, const int32_t *requested, int32_t *priority,
                       struct error *err)
{
    const struct capacity_detail *capacity = &leaf->detail->capacity;
    const struct priority_acl *acls = tree->detail->acls_enabled ? capacity->priority_acls : NULL,
                              *best = NULL;
    for (const struct priority_acl *entry = acls; entry; entry = entry->next)
        if (acl_allows(&entry->acl, who) && (!best || entry->highest >= best->highest))
            best = entry;
    int32_t wanted = requested ? *requested : best ? best->usual : capacity->default_priority;
    wanted = MIN(wanted, tree->detail->max_priority);
    if (acls && (!best || wanted > best->highest))
        return error_set(err, -EACCES,
                         "acl_application_max_priority of %s does not allow user %s the priority %d",
                         leaf->path, who->user, wanted);
    *priority = wanted;
    return 0;
}

int64_t queue_app_lifetime_s(const struct queue_spec *leaf, int64_t requested_s)
{
    const struct capacity_detail *capacity = &leaf->detail->capacity;
    int64_t lifetime_s = requested_s > 0 ? requested_s : capacity->default_lifetime_s;
    if (capacity->max_lifetime_s > 0)
        lifetime_s = MIN(lifetime_s, capacity->max_lifetime_s);
    return lifetime_s > 0 ? lifetime_s : NO_LIMIT;
}

/* The part of its parent's memory that a queue is guaranteed. Negative if that depends on the cluster's size.
 */
static double part_of_parent(const struct queue_tree *tree, const struct queue_spec *queue, const char *label)
{
    const struct share *share = queue_share(queue, label);
    if (!share)
        return 0;
    enum portion_unit unit = share->guarantee.unit[RESOURCE_MEMORY];
    double value = (double)share->guarantee.value[RESOURCE_MEMORY], sum[PORTION_ABSOLUTE + 1] = {0};
    if (unit == PORTION_PERCENT && tree->detail->is_legacy_mode)
        return value / WHOLE_PERCENT;
    EACH_CHILD(sibling, queue->parent) {
        const struct share *other = queue_share(sibling, label);
        if (other)
            sum[other->guarantee.unit[RESOURCE_MEMORY]] += (double)other->guarantee.value[RESOURCE_MEMORY];
    }
    if (sum[PORTION_ABSOLUTE] > 0)
        return -1;
    if (unit != PORTION_WEIGHT || value == 0)
        return value / WHOLE_PERCENT;
    return MAX(1 - sum[PORTION_PERCENT] / WHOLE_PERCENT, 0) * value / sum[PORTION_WEIGHT];
}

/* In the partition where it is largest. Before any node has joined, an absolute capacity counts as the whole.
 */
static double part_of_cluster(const struct queue_tree *tree, const struct queue_spec *leaf,
                              int64_t guarantee_mb, int64_t capacity_mb)
{
    double largest = 0;
    for (const struct share *share = &leaf->detail->share; share; share = share->next) {
        double part = 1;
        for (const struct queue_spec *queue = leaf; queue->parent && part > 0; queue = queue->parent)
            part *= part_of_parent(tree, queue, share->label);
        if (part < 0)
            part = capacity_mb > 0 && guarantee_mb > 0 ? (double)guarantee_mb / (double)capacity_mb : 1;
        largest = MAX(largest, part);
    }
    return largest;
}

/* Rounds down, but not for the mere error of a binary fraction. */
static int64_t part_of_count(int64_t count, double part)
{
    return (int64_t)((double)count * MIN(part, 1) + 1e-6);
}

struct app_limits queue_app_limits(const struct queue_tree *tree, const struct queue_spec *leaf,
                                   const struct resource *guarantee, const struct resource *capacity)
{
    const struct tree_detail *detail = tree->detail;
    struct app_limits limits = {NO_LIMIT, NO_LIMIT, NO_LIMIT};
    if (tree->kind != SCHEDULER_CAPACITY)
        return limits;
    limits.cluster = detail->max_apps;
    if (leaf->detail->origin == ORIGIN_MANAGED_LEAF)
        return limits;
    limits.queue = leaf->detail->capacity.max_apps;
    if (limits.queue == NO_LIMIT) {
        bool has_default = detail->max_apps_per_queue > 0;
        limits.queue = has_default ? MIN(detail->max_apps_per_queue, detail->max_apps) : detail->max_apps;
        if (!has_default || leaf->detail->share.guarantee.unit[RESOURCE_MEMORY] == PORTION_ABSOLUTE)
            limits.queue =
                part_of_count(limits.queue, part_of_cluster(tree, leaf, guarantee->amount[RESOURCE_MEMORY],
                                                            capacity->amount[RESOURCE_MEMORY]));
    }
    double user_part = (double)leaf->minimum_user_limit / MILLION * (double)leaf->user_limit_factor / MILLION;
    limits.user = leaf->user_limit_factor == NO_LIMIT ? limits.queue : part_of_count(limits.queue, user_part);
    return limits;
}

struct resource queue_tree_round(const struct queue_tree *tree, const struct resource *size,
                                 const struct resource *maximum)
{
    struct resource rounded = resource_of(0, 1);
    for (int i = 0; i < (tree->memory_only ? 1 : tree->types.count); i++) {
        int64_t step = MAX(tree->increment.amount[i], 1);
        int64_t amount = clamp(size->amount[i], tree->minimum_allocation.amount[i], RESOURCE_AMOUNT_MAX);
        rounded.amount[i] = MIN((amount + step - 1) / step * step, maximum->amount[i]);
    }
    return rounded;
}

void queue_tree_set_max_priority(struct queue_tree *tree, int32_t priority)
{
    tree->detail->max_priority = priority;
}

int64_t queue_capacity_weight(const struct queue_spec *queue)
{
    const struct portion *guarantee = &queue->detail->share.guarantee;
    return guarantee->unit[RESOURCE_MEMORY] == PORTION_WEIGHT ? guarantee->value[RESOURCE_MEMORY] : NO_LIMIT;
}
