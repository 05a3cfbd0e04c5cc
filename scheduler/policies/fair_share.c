/* Fair shares. A parent's share is split among its children that run something: each gets its weight times
 * one level, kept between its minimum and its maximum, and the level is the lowest at which all is given out.
 *
 * Shares are worked out when somebody asks, for one parent at a time. */
#include "scheduler/policy.h"

enum { LEVEL_BITS = 16 };

static struct queue_seat *child_seat(const struct scheduler *s, const struct queue_spec *spec,
                                     const struct queue_seat *parent)
{
    return as_queue(seat_in(s->queues[spec->index]->seats, parent->seat.partition));
}

static int64_t share_at(const struct scheduler *s, const struct queue_spec *child,
                        const struct queue_seat *parent, int resource, int64_t level)
{
    const struct quota *quota = &parent->seat.partition->quotas[child->index];
    if (s->queues[child->index]->gate.running == 0)
        return 0;
    int64_t weighted = scale(level, MAX(child->weight, 0), MILLION << LEVEL_BITS);
    return MIN(MAX(weighted, quota->guarantee_milli.amount[resource] / 1000),
               quota->maximum.amount[resource]);
}

static bool gives_out_all(const struct scheduler *s, const struct queue_seat *parent, int resource,
                          int64_t level)
{
    int64_t left = parent->fair_share.amount[resource];
    for (const struct queue_spec *child = parent->queue->spec->first_child; child && left > 0;
         child = child->next_sibling)
        left -= share_at(s, child, parent, resource, level);
    return left <= 0;
}

static int64_t lowest_level(const struct scheduler *s, const struct queue_seat *parent, int resource)
{
    /* If even the highest does not give out all, every child is at its maximum. */
    int64_t low = 0, high = RESOURCE_UNLIMITED;
    if (gives_out_all(s, parent, resource, 0))
        return 0;
    int64_t guess = scale(parent->fair_share.amount[resource], 1 << LEVEL_BITS, 1);
    if (gives_out_all(s, parent, resource, guess))
        high = guess;
    else if (!gives_out_all(s, parent, resource, high))
        return high;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        *(gives_out_all(s, parent, resource, middle) ? &high : &low) = middle;
    }
    return high;
}

static void split(const struct scheduler *s, const struct queue_seat *parent)
{
    const struct queue_spec *spec = parent->queue->spec;
    for (int i = 0; i < RESOURCE_MAX; i++) {
        bool is_shared =
            (i == RESOURCE_MEMORY || spec->ordering == ORDER_DRF) && parent->fair_share.amount[i] > 0;
        int64_t level = is_shared ? lowest_level(s, parent, i) : 0;
        for (const struct queue_spec *child = spec->first_child; child; child = child->next_sibling)
            child_seat(s, child, parent)->fair_share.amount[i] =
                is_shared ? share_at(s, child, parent, i, level) : 0;
    }
}

const struct resource *fair_share_of(struct scheduler *s, struct queue_seat *queue)
{
    struct queue_seat *parent = as_queue(queue->seat.parent);
    if (!parent) {
        queue->fair_share = queue->seat.partition->basis;
    } else if (parent->children_shared_epoch != s->share_epoch) {
        fair_share_of(s, parent);
        split(s, parent);
        parent->children_shared_epoch = s->share_epoch;
    }
    return &queue->fair_share;
}
