/* Admits applications: first through the limits on running applications, then through the AM share. One that
 * waits stands in the lineup of the limit that stops it, and is not looked at until that limit has room. */
#include <string.h>

#include "scheduler/policy.h"

static int64_t owner_limit(const struct scheduler *s, const struct owner *owner)
{
    const struct queue_tree *tree = s->tree;
    for (size_t i = 0; i < tree->user_apps_limit_count; i++)
        if (strcmp(tree->user_apps_limits[i].user, owner->name) == 0)
            return tree->user_apps_limits[i].max_running_apps;
    return tree->default_user_max_running_apps;
}

static bool is_full(const struct gate *gate, int64_t limit)
{
    return limit != NO_LIMIT && gate->running >= limit;
}

static struct sched_queue *full_queue(const struct sched_app *app)
{
    EACH_QUEUE_UP(queue, app->user->queue) {
        if (is_full(&queue->gate, queue->spec->max_running_apps))
            return queue;
    }
    return NULL;
}

static struct sched_app *waiter_of(const struct bidder *bidder)
{
    return bidder ? CONTAINER_OF(bidder, struct sched_app, waiter) : NULL;
}

static void wait_in(struct sched_app *app, struct lineup *lineup, size_set wants)
{
    app->waits_in = lineup;
    lineup_update(lineup, &app->waiter, rank_by_priority(app->am_seat), app->serial, wants);
}

static void stop_waiting(struct scheduler *s, struct sched_app *app)
{
    if (app->waits_in)
        lineup_update(app->waits_in, &app->waiter, 0, 0, 0);
    app->waits_in = NULL;
    if (app->am_bit)
        sizes_release(&s->am_sizes, app->am_bit);
    app->am_bit = 0;
    struct user_seat *user = user_of(app->am_seat);
    if (!lineup_wants(&user->starting))
        list_remove(&user->in_starting);
    if (list_empty(&leaf_of(app->am_seat)->starting_users))
        list_remove(&leaf_of(app->am_seat)->in_starting);
}

static void count_running(struct scheduler *s, const struct sched_app *app, int times)
{
    app->user->owner->gate.running += times;
    EACH_QUEUE_UP(queue, app->user->queue)
        queue->gate.running += times;
    /* Fair shares are split among the queues that run something. */
    s->share_epoch += app->user->queue->gate.running == (times > 0);
}

static void count_admitted(struct scheduler *s, struct sched_app *app, int times)
{
    resource_add(&user_of(app->am_seat)->am_used, &app->am_size, times);
    resource_add(&leaf_of(app->am_seat)->am_used, &app->am_size, times);
    EACH_QUEUE_UP(queue, app->user->queue)
        queue->admitted_count += times;
    app->admission = times > 0 ? APP_ADMITTED : APP_STARTING;
    app->user->admitted_count += times;
    EACH_SEAT_OF(seat, app->seats)
        seat_refresh(s, seat);
    /* With the first or the last, the user starts or stops counting in the other partitions too. */
    if (app->user->admitted_count == (times > 0) && app->user->seats->next)
        EACH_SEAT_OF(seat, app->user->seats)
            seat_refresh(s, seat);
}

static void wait_for_am_share(struct scheduler *s, struct sched_app *app)
{
    struct user_seat *user = user_of(app->am_seat);
    struct queue_seat *leaf = leaf_of(app->am_seat);
    struct resource fit = counted(s, &app->am_size);
    app->admission = APP_STARTING;
    app->am_bit = sizes_acquire(&s->am_sizes, &fit);
    wait_in(app, &user->starting, app->am_bit);
    if (!list_linked(&user->in_starting))
        list_append(&leaf->starting_users, &user->in_starting);
    if (!list_linked(&leaf->in_starting))
        list_append(&s->starting_leaves, &leaf->in_starting);
    leaf_touch(s, leaf, true);
}

void admission_join(struct scheduler *s, struct sched_app *app, enum admission admission)
{
    struct owner *owner = app->user->owner;
    struct sched_queue *queue = full_queue(app);
    if (admission == APP_GATED && (queue || is_full(&owner->gate, owner_limit(s, owner)))) {
        wait_in(app, queue ? &queue->gate.waiting : &owner->gate.waiting, ALL_SIZES);
        return;
    }
    count_running(s, app, 1);
    if (admission == APP_ADMITTED || !s->policy->am_limits || app->am_size.amount[RESOURCE_MEMORY] == 0)
        count_admitted(s, app, 1);
    else
        wait_for_am_share(s, app);
}

void admission_leave(struct scheduler *s, struct sched_app *app)
{
    stop_waiting(s, app);
    if (app->admission == APP_ADMITTED)
        count_admitted(s, app, -1);
    if (app->admission == APP_STARTING)
        count_running(s, app, -1);
    app->admission = APP_GATED;
    leaf_touch(s, leaf_of(app->am_seat), true);
}

static const struct bidder *earlier(const struct bidder *a, const struct bidder *b)
{
    return !a || (b && bidder_is_before(b, a)) ? b : a;
}

/* Each turn either lets an application in or moves it to a gate that is full, so the loop ends. */
void admission_open_gates(struct scheduler *s, struct sched_queue *queue, struct owner *owner)
{
    for (;;) {
        const struct bidder *first = NULL;
        if (owner && lineup_wants(&owner->gate.waiting) && !is_full(&owner->gate, owner_limit(s, owner)))
            first = lineup_first(&owner->gate.waiting, ALL_SIZES);
        EACH_QUEUE_UP(at, queue) {
            if (!is_full(&at->gate, at->spec->max_running_apps))
                first = earlier(first, lineup_first(&at->gate.waiting, ALL_SIZES));
        }
        if (!first)
            return;
        stop_waiting(s, waiter_of(first));
        admission_join(s, waiter_of(first), APP_GATED);
    }
}

static struct resource room_under(const struct scheduler *s, struct resource limit,
                                  const struct resource *used)
{
    resource_add(&limit, used, -1);
    resource_raise_to(&limit, &(struct resource){{0}});
    return counted(s, &limit);
}

static const struct bidder *first_that_fits(struct scheduler *s, struct queue_seat *leaf,
                                            const struct user_seat *user)
{
    if (s->policy->admits_first_am && leaf->am_used.amount[RESOURCE_MEMORY] == 0)
        return lineup_first(&user->starting, ALL_SIZES);
    struct am_limits limits = s->policy->am_limits(s, leaf, user);
    struct resource room = room_under(s, limits.queue, &leaf->am_used),
                    user_room = room_under(s, limits.user, &user->am_used);
    resource_lower_to(&room, &user_room);
    size_set sizes = sizes_fitting(&s->am_sizes, lineup_wants(&user->starting), &room) | SIZE_SHARED;
    for (const struct bidder *at = lineup_first(&user->starting, sizes); at; at = lineup_next(at, sizes)) {
        struct resource fit = counted(s, &waiter_of(at)->am_size);
        if (resource_fits(&fit, &room))
            return at;
    }
    return NULL;
}

void admission_run(struct scheduler *s, struct queue_seat *leaf)
{
    for (;;) {
        const struct bidder *first = NULL;
        LIST_EACH(user, &leaf->starting_users, struct user_seat, in_starting)
            first = earlier(first, first_that_fits(s, leaf, user));
        if (!first)
            return;
        stop_waiting(s, waiter_of(first));
        count_admitted(s, waiter_of(first), 1);
    }
}

void admission_explain(struct scheduler *s, const struct sched_app *app, struct wait *wait)
{
    struct queue_seat *leaf = leaf_of(app->am_seat);
    wait->size = app->am_size;
    wait->label = leaf->seat.partition->label;
    wait->queue = leaf->queue->spec;
    if (app->admission == APP_GATED) {
        const struct sched_queue *queue = full_queue(app);
        const struct owner *owner = app->user->owner;
        wait->reason = queue ? WAIT_QUEUE_RUNNING_APPS : WAIT_USER_RUNNING_APPS;
        wait->queue = queue ? queue->spec : wait->queue;
        wait->used_count = queue ? queue->gate.running : owner->gate.running;
        wait->limit_count = queue ? queue->spec->max_running_apps : owner_limit(s, owner);
        return;
    }
    const struct user_seat *user = user_of(app->am_seat);
    struct am_limits limits = s->policy->am_limits(s, leaf, user);
    struct resource fit = counted(s, &app->am_size), room = room_under(s, limits.queue, &leaf->am_used),
                    user_room = room_under(s, limits.user, &user->am_used);
    bool is_by_queue = !resource_fits(&fit, &room);
    if (!is_by_queue && resource_fits(&fit, &user_room))
        return;
    wait->reason = is_by_queue ? WAIT_QUEUE_AM_SHARE : WAIT_USER_AM_SHARE;
    wait->used = is_by_queue ? leaf->am_used : user->am_used;
    wait->limit = is_by_queue ? limits.queue : limits.user;
}
