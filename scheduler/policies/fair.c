/* The Fair policy: queues below their minimum share are served first, and the rest by what they hold over
 * their weight. */
#include "scheduler/policy.h"

enum { RATIO_BITS = 30 };

/* The minimum share, in thousandths, but no more than the queue wants or may have. */
static struct resource owed_minimum(const struct queue_seat *queue)
{
    struct resource demand = queue->seat.standing.allocated, minimum = quota_of(queue)->guarantee_milli;
    resource_add(&demand, &queue->seat.standing.pending, 1);
    resource_lower_to(&demand, &quota_of(queue)->maximum);
    demand = milli_of(&demand);
    resource_lower_to(&minimum, &demand);
    return minimum;
}

static rank_t rank_queue(const struct scheduler *s, const struct queue_seat *queue)
{
    const struct queue_spec *spec = queue->queue->spec;
    const struct seat *seat = &queue->seat;
    bool is_drf = spec->parent->ordering == ORDER_DRF;
    struct resource held = milli_of(&seat->standing.allocated);
    struct resource minimum = is_drf ? quota_of(queue)->guarantee_milli : owed_minimum(queue);
    int deciding = is_drf ? share_of(s, seat->partition, &held, 0).resource : RESOURCE_MEMORY;
    if (held.amount[deciding] < minimum.amount[deciding])
        return rank_of(
            0, (uint64_t)scale(held.amount[deciding], INT64_C(1) << RATIO_BITS, minimum.amount[deciding]), 0);
    return is_drf ? rank_by_dominant_share(s, seat, spec->weight) : rank_by_memory(seat, spec->weight);
}

static rank_t rank_app(const struct scheduler *s, const struct app_seat *app)
{
    switch (leaf_of(app)->queue->spec->ordering) {
    case ORDER_FIFO:
        return rank_by_priority(app);
    case ORDER_DRF:
        return rank_by_dominant_share(s, &app->seat, app_weight(app));
    default:
        return rank_by_memory(&app->seat, app_weight(app));
    }
}

/* The fair share; and in a resource of which the queue has none, all that it may have. */
static struct resource share_or_maximum(struct scheduler *s, struct queue_seat *queue)
{
    struct resource share = *fair_share_of(s, queue);
    for (int i = 0; i < RESOURCE_MAX; i++)
        if (share.amount[i] == 0)
            share.amount[i] = MIN(quota_of(queue)->maximum.amount[i], queue->seat.partition->basis.amount[i]);
    return share;
}

static struct am_limits am_limits(struct scheduler *s, struct queue_seat *queue,
                                  const struct user_seat *user UNUSED)
{
    struct resource limit;
    for (int i = 0; i < RESOURCE_MAX; i++)
        limit.amount[i] = RESOURCE_UNLIMITED;
    if (quota_of(queue)->am_share != NO_LIMIT) {
        struct resource share = share_or_maximum(s, queue);
        limit = resource_scaled_up(&share, quota_of(queue)->am_share, MILLION);
    }
    return (struct am_limits){limit, limit};
}

static void headroom(struct scheduler *s, const struct app_seat *app, struct resource *room)
{
    struct queue_seat *leaf = leaf_of(app);
    struct resource left = share_or_maximum(s, leaf);
    resource_add(&left, &leaf->seat.standing.allocated, -1);
    for (int i = 0; i < (leaf->queue->spec->ordering == ORDER_DRF ? RESOURCE_MAX : 1); i++)
        room->amount[i] = MIN(room->amount[i], left.amount[i]);
}

static struct locality_delay locality_delay(const struct scheduler *s, const struct request *request)
{
    const struct locality_spec *spec = &s->tree->locality;
    int64_t nodes = request->seat->seat.partition->node_count;
    return (struct locality_delay){spec->node_threshold * nodes,
                                   (spec->node_threshold + spec->rack_threshold) * nodes, false};
}

/* YARN's Fair Scheduler reserves nothing for what is under two increments, as the leaf's policy compares. */
static bool is_small(const struct scheduler *s, const struct request *request)
{
    struct resource threshold = resource_scaled(&s->tree->increment, 2, 1);
    if (!resource_fits(&request->fit, &threshold))
        return false;
    bool is_drf = leaf_of(request->seat)->queue->spec->ordering == ORDER_DRF;
    return request->fit.amount[RESOURCE_MEMORY] < threshold.amount[RESOURCE_MEMORY] ||
           (is_drf && request->fit.amount[RESOURCE_VCORES] < threshold.amount[RESOURCE_VCORES]);
}

/* ---- Preemption ---- */

/* One figure for an amount, as the leaf's policy sees it. */
static uint64_t measure(const struct scheduler *s, const struct queue_seat *leaf, struct resource amount)
{
    bool is_drf = leaf->queue->spec->ordering == ORDER_DRF;
    return share_of_whole(s, leaf->seat.partition, &amount, is_drf ? 0 : ~(1U << RESOURCE_MEMORY)).dominant;
}

static bool is_oldest_in_queue(const struct sched_app *app)
{
    LIST_EACH(user, &app->user->queue->users_by_age, struct leaf_user, in_queue) {
        const struct sched_app *first = LIST_HEAD_ITEM(&user->apps, struct sched_app, in_user);
        if (first && first->admission != APP_GATED && first->serial < app->serial)
            return false;
    }
    return true;
}

static uint64_t app_share(struct scheduler *s, const struct app_seat *app)
{
    struct queue_seat *leaf = leaf_of(app);
    uint64_t share = measure(s, leaf, *fair_share_of(s, leaf));
    if (leaf->queue->spec->ordering == ORDER_FIFO)
        return is_oldest_in_queue(app->app) ? share : 0;
    return share / (uint64_t)MAX(leaf->queue->gate.running, 1);
}

/* Whether the seat has been below `due` for the time limit, and is still below it by its projection. */
static bool has_starved(const struct scheduler *s, const struct queue_seat *leaf, const struct seat *seat,
                        struct hunger *hunger, uint64_t due, int64_t timeout_ms)
{
    if (timeout_ms == NO_LIMIT || measure(s, leaf, seat->standing.allocated) >= due) {
        hunger->round = 0;
        return false;
    }
    if (hunger->round == 0 || hunger->round + 1 < s->round)
        hunger->since_ms = s->round_ms;
    hunger->round = s->round;
    return s->round_ms - hunger->since_ms >= timeout_ms && measure(s, leaf, seat_projected(seat)) < due;
}

static bool is_starved(struct scheduler *s, struct app_seat *app)
{
    struct queue_seat *leaf = leaf_of(app);
    const struct queue_spec *spec = leaf->queue->spec;
    const struct sched_partition *partition = leaf->seat.partition;
    struct resource minimum = owed_minimum(leaf);
    uint64_t fair_due = (uint64_t)scale((int64_t)app_share(s, app), spec->fair_share_threshold, MILLION);
    bool lacks_minimum = has_starved(s, leaf, &leaf->seat, &leaf->hunger,
                                     measure(s, leaf, whole_of(&minimum)), spec->min_share_timeout_ms);
    bool lacks_share = has_starved(s, leaf, &app->seat, &app->hunger, fair_due, spec->fair_share_timeout_ms);
    return (lacks_minimum || lacks_share) &&
           dominant_of(s, partition, &partition->root->seat.standing.allocated) >
               (uint64_t)scale(SHARE_WHOLE, s->tree->preemption.utilization_threshold, MILLION);
}

/* Nobody is taken below their own fair share, so a trade is never reversed. */
static bool may_trade(struct scheduler *s, const struct trade *trade)
{
    struct queue_seat *leaf = leaf_of(trade->victim);
    if (!leaf->queue->spec->is_preemptable || (trade->takes_am && leaf->queue->spec->spares_ams))
        return false;
    if (leaf != leaf_of(trade->claimant) &&
        measure(s, leaf, seat_projected(&leaf->seat)) <= measure(s, leaf, *fair_share_of(s, leaf)))
        return false;
    struct resource left = seat_projected(&trade->victim->seat);
    resource_add(&left, trade->taken, -1);
    return measure(s, leaf, left) >= app_share(s, trade->victim);
}

const struct policy policy_fair = {
    .rank_queue = rank_queue,
    .rank_app = rank_app,
    .am_limits = am_limits,
    .headroom = headroom,
    .locality_delay = locality_delay,
    .is_small = is_small,
    .is_starved = is_starved,
    .may_trade = may_trade,
};
