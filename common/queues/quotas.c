/* Turns configured shares into amounts. Under Capacity everything is in thousandths until the last step, so
 * that rounding does not add up on the way down the tree. */
#include "common/queues/detail.h"

enum { MILLI = 1000 };

static int64_t scale(int64_t amount, int64_t numerator, __int128 denominator)
{
    __int128 scaled = denominator > 0 ? (__int128)amount * numerator / denominator : 0;
    return (int64_t)MIN(scaled, RESOURCE_UNLIMITED);
}

static int64_t milli(int64_t amount)
{
    return scale(amount, MILLI, 1);
}

/* What the children of one queue ask for in all, by unit and resource. */
struct demand {
    __int128 sum[PORTION_ABSOLUTE + 1][RESOURCE_MAX];
};

static struct demand demand_of_children(const struct queue_tree *tree, const struct queue_spec *parent,
                                        const char *label)
{
    struct demand demand = {0};
    EACH_CHILD(child, parent) {
        const struct share *share = queue_share(child, label);
        for (int i = 0; share && i < tree->types.count; i++) {
            enum portion_unit unit = share->guarantee.unit[i];
            demand.sum[unit][i] +=
                unit == PORTION_ABSOLUTE ? milli(share->guarantee.value[i]) : share->guarantee.value[i];
        }
    }
    return demand;
}

static int64_t maximum_of(const struct portion *maximum, int type, int64_t parent_maximum)
{
    int64_t amount = maximum->unit[type] == PORTION_ABSOLUTE
                         ? milli(maximum->value[type])
                         : scale(parent_maximum, maximum->value[type], WHOLE_PERCENT);
    return MIN(amount, parent_maximum);
}

static int64_t guarantee_of(const struct portion *guarantee, int type, int64_t whole,
                            const struct demand *demand, bool scales_absolute)
{
    int64_t value = guarantee->value[type];
    switch (guarantee->unit[type]) {
    case PORTION_ABSOLUTE:
        return scales_absolute ? scale(whole, milli(value), demand->sum[PORTION_ABSOLUTE][type])
                               : milli(value);
    case PORTION_WEIGHT:
        return scale(whole, value, demand->sum[PORTION_WEIGHT][type]);
    default:
        return scale(whole, value, WHOLE_PERCENT);
    }
}

/* Each child takes its part of the parent, whatever its siblings take. That holds for the children of a
 * managed parent in either mode: the parent's guarantee is meant for those of them that are busy. */
static void divide_independently(const struct queue_tree *tree, const struct queue_spec *parent,
                                 const char *label, struct quota *quotas)
{
    const struct resource *whole = &quotas[parent->index].guarantee_milli;
    struct demand demand = demand_of_children(tree, parent, label);
    bool is_managed = parent->detail->capacity.is_managed, is_short = false;
    for (int i = 0; !is_managed && i < (tree->memory_only ? 1 : tree->types.count); i++)
        is_short |= demand.sum[PORTION_ABSOLUTE][i] > whole->amount[i];
    EACH_CHILD(child, parent) {
        const struct share *share = queue_share(child, label);
        for (int i = 0; share && i < tree->types.count; i++) {
            int64_t amount = guarantee_of(&share->guarantee, i, whole->amount[i], &demand, is_short);
            quotas[child->index].guarantee_milli.amount[i] = MIN(amount, whole->amount[i]);
        }
    }
}

/* Outside the legacy mode, absolute amounts are served first, then percentages of what is left, then weights.
 */
static void divide_in_turn(const struct queue_tree *tree, const struct queue_spec *parent, const char *label,
                           struct quota *quotas)
{
    static const enum portion_unit turns[] = {PORTION_ABSOLUTE, PORTION_PERCENT, PORTION_WEIGHT};
    struct demand demand = demand_of_children(tree, parent, label);
    struct resource left = quotas[parent->index].guarantee_milli;
    for (size_t turn = 0; turn < ARRAY_LEN(turns); turn++) {
        const struct resource whole = left;
        EACH_CHILD(child, parent) {
            const struct share *share = queue_share(child, label);
            struct quota *quota = &quotas[child->index];
            for (int i = 0; share && i < tree->types.count; i++) {
                if (share->guarantee.unit[i] != turns[turn])
                    continue;
                int64_t amount = guarantee_of(&share->guarantee, i, whole.amount[i], &demand,
                                              demand.sum[PORTION_ABSOLUTE][i] > whole.amount[i]);
                amount = MIN(amount, MIN(left.amount[i], quota->maximum.amount[i]));
                quota->guarantee_milli.amount[i] = amount;
                left.amount[i] -= amount;
            }
        }
    }
}

static void capacity_quotas(const struct queue_tree *tree, const char *label, const struct resource *capacity,
                            struct quota *quotas)
{
    for (size_t q = 0; q < tree->queue_count; q++) {
        const struct queue_spec *queue = tree->queues[q];
        const struct share *share = queue_share(queue, label);
        quotas[q] = (struct quota){.am_share = (share ? share : &queue->detail->share)->am_share};
        for (int i = 0; i < tree->types.count; i++) {
            int64_t above = q ? quotas[queue->parent->index].maximum.amount[i] : milli(capacity->amount[i]);
            quotas[q].maximum.amount[i] = share ? maximum_of(&share->maximum, i, above) : q ? 0 : above;
            quotas[q].guarantee_milli.amount[i] = q ? 0 : above;
        }
    }
    for (size_t q = 0; q < tree->queue_count; q++) {
        const struct queue_spec *queue = tree->queues[q];
        if (queue->first_child && (tree->detail->is_legacy_mode || queue->detail->capacity.is_managed))
            divide_independently(tree, queue, label, quotas);
        else if (queue->first_child)
            divide_in_turn(tree, queue, label, quotas);
        for (int i = 0; i < RESOURCE_MAX; i++) {
            int64_t *maximum = &quotas[q].maximum.amount[i];
            *maximum = *maximum >= milli(capacity->amount[i]) ? RESOURCE_UNLIMITED : *maximum / MILLI;
        }
    }
}

void queue_tree_quotas(const struct queue_tree *tree, const char *label, const struct resource *capacity,
                       struct quota *quotas)
{
    if (tree->kind == SCHEDULER_CAPACITY) {
        capacity_quotas(tree, label, capacity, quotas);
        return;
    }
    for (size_t q = 0; q < tree->queue_count; q++) {
        const struct share *share = &tree->queues[q]->detail->share;
        quotas[q].am_share = share->am_share;
        for (int i = 0; i < RESOURCE_MAX; i++) {
            int64_t minimum = share->guarantee.value[i], maximum = share->maximum.value[i];
            if (share->maximum.unit[i] == PORTION_PERCENT)
                maximum = scale(capacity->amount[i], maximum, WHOLE_PERCENT);
            quotas[q].guarantee_milli.amount[i] = milli(minimum);
            quotas[q].maximum.amount[i] = MAX(maximum, minimum);
        }
    }
}
