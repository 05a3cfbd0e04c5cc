/* The two policies that have one queue and no limits: dominant resource fairness, and first in, first out. */
#include "scheduler/policy.h"

static rank_t rank_only_queue(const struct scheduler *s UNUSED, const struct queue_seat *queue UNUSED)
{
    return 0;
}

static rank_t rank_drf(const struct scheduler *s, const struct app_seat *app)
{
    return rank_by_dominant_share(s, &app->seat, MILLION);
}

static rank_t rank_fifo(const struct scheduler *s UNUSED, const struct app_seat *app)
{
    return rank_by_priority(app);
}

const struct policy policy_drf = {.rank_queue = rank_only_queue, .rank_app = rank_drf};
const struct policy policy_fifo = {.rank_queue = rank_only_queue, .rank_app = rank_fifo};
