/* Fair shares. A parent's share is split among its children that run something: each gets its weight times
 * one level, kept between its minimum and its maximum, and the level is the lowest at which all is given out.
 *
 * Shares are worked out when somebody asks, for one parent at a time. */
#include "scheduler/policy.h"

enum { LEVEL_BITS = 16, NOT_SHARED = -1 };

/* A queue that runs nothing has no part. */
static struct sharer sharer_of(const struct scheduler *s, const struct queue_spec *child,
                               const struct queue_seat *parent, int resource)
{
    const struct quota *quota = &parent->seat.partition->quotas[child->index];
    if (s->queues[child->index]->gate.running == 0)
        return (struct sharer){0};
    return (struct sharer){MAX(child->weight, 0), quota->guarantee_milli.amount[resource] / 1000,
                           quota->maximum.amount[resource], 1};
}

static int64_t share_at(const struct sharer *sharer, int64_t level)
{
    int64_t product;
    int64_t weighted = __builtin_mul_overflow(level, sharer->weight, &product)
                           ? scale(level, sharer->weight, MILLION << LEVEL_BITS)
                           : product / (MILLION << LEVEL_BITS);
    return MIN(MAX(weighted, sharer->minimum), sharer->maximum);
}

/* The search for the level passes over the children some forty times, so their terms are gathered first. */
static size_t gather(const struct scheduler *s, const struct queue_seat *parent, int resource)
{
    size_t count = 0;
    for (const struct queue_spec *child = parent->queue->spec->first_child; child;
         child = child->next_sibling) {
        struct sharer next = sharer_of(s, child, parent, resource),
                      *last = count ? &s->sharers[count - 1] : NULL;
        if (last && last->weight == next.weight && last->minimum == next.minimum &&
            last->maximum == next.maximum)
            last->count += next.count;
        else if (next.count > 0)
            s->sharers[count++] = next;
    }
    return count;
}

static bool gives_out_all(const struct sharer *sharers, size_t count, int64_t whole, int64_t level)
{
    __int128 left = whole;
    for (size_t i = 0; i < count && left > 0; i++)
        left -= (__int128)share_at(&sharers[i], level) * sharers[i].count;
    return left <= 0;
}

static int64_t lowest_level(const struct sharer *sharers, size_t count, int64_t whole)
{
    /* If even the highest does not give out all, every child is at its maximum. */
    int64_t low = 0, high = RESOURCE_UNLIMITED, guess = scale(whole, 1 << LEVEL_BITS, 1);
    if (gives_out_all(sharers, count, whole, 0))
        return 0;
    if (gives_out_all(sharers, count, whole, guess))
        high = guess;
    else if (!gives_out_all(sharers, count, whole, high))
        return high;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        *(gives_out_all(sharers, count, whole, middle) ? &high : &low) = middle;
    }
    return high;
}

static void set_levels(const struct scheduler *s, struct queue_seat *parent)
{
    for (int i = 0; i < RESOURCE_MAX; i++) {
        int64_t whole = parent->fair_share.amount[i];
        bool is_shared = (i == RESOURCE_MEMORY || parent->queue->spec->ordering == ORDER_DRF) && whole > 0;
        parent->level.amount[i] =
            is_shared ? lowest_level(s->sharers, gather(s, parent, i), whole) : NOT_SHARED;
    }
}

const struct resource *fair_share_of(struct scheduler *s, struct queue_seat *queue)
{
    struct queue_seat *parent = as_queue(queue->seat.parent);
    if (queue->shared_epoch == s->share_epoch)
        return &queue->fair_share;
    queue->shared_epoch = s->share_epoch;
    if (parent)
        fair_share_of(s, parent);
    else
        queue->fair_share = queue->seat.partition->basis;
    for (int i = 0; parent && i < RESOURCE_MAX; i++) {
        int64_t level = parent->level.amount[i];
        struct sharer own =
            level == NOT_SHARED ? (struct sharer){0} : sharer_of(s, queue->queue->spec, parent, i);
        queue->fair_share.amount[i] = share_at(&own, level);
    }
    if (queue->queue->spec->first_child)
        set_levels(s, queue);
    return &queue->fair_share;
}
