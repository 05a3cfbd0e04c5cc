/* The decision: walk down the lineups to the first request that might be granted, and either grant it or
 * record what blocks it. Each round makes a grant or takes a want out of the flow, so the loop ends. */
#include <errno.h>

#include "scheduler/model.h"

enum outcome {
    OUTCOME_NOTHING, /* Nothing changed, and the walk goes on to the next bidder. */
    OUTCOME_BLOCKED, /* A block was recorded, which changes the lineups, so the walk starts again. */
    OUTCOME_PLACED,
};

struct choice {
    struct request *request;
    struct sched_node *node;
};

/* A size that shares its bit cannot be recorded as blocked. */
static enum outcome block(struct scheduler *s, struct member *member, const struct request *request)
{
    if (request->bit == SIZE_SHARED)
        return OUTCOME_NOTHING;
    member->blocked |= request->bit;
    member_refresh(s, member);
    return OUTCOME_BLOCKED;
}

/* Tries the preferences in turn, and puts to sleep those that have no room. */
static struct sched_node *preferred_node(const struct scheduler *s, struct request *request,
                                         struct list *awake)
{
    LIST_EACH(preference, awake, struct preference, link) {
        struct sched_node *node = place_find_node(s, preference->place, request);
        if (node) {
            /* To the back, so that the request's containers spread over the places that it names. */
            list_remove(&preference->link);
            list_append(awake, &preference->link);
            return node;
        }
        preference_sleep(preference);
    }
    return NULL;
}

static enum outcome try_request(struct scheduler *s, struct request *request, struct choice *choice)
{
    struct sched_app *app = request->app;
    const struct resource *size = &request->key.size;
    if (!room_find(&s->room, size, NULL, NULL)) {
        s->no_room |= request->bit & ~SIZE_SHARED;
        return request->bit == SIZE_SHARED ? OUTCOME_NOTHING : OUTCOME_BLOCKED;
    }
    for (struct sched_queue *queue = app->member.parent; queue; queue = queue->member.parent) {
        struct resource room = queue_room(queue);
        if (!resource_fits(size, &room))
            return block(s, &queue->member, request);
    }
    struct resource room = policy_room(app);
    if (!resource_fits(size, &room)) {
        if (!list_linked(&app->in_limited))
            list_append(&app->member.parent->limited, &app->in_limited);
        return block(s, &app->member, request);
    }

    struct sched_node *node = preferred_node(s, request, &request->awake_hosts);
    if (!node)
        node = preferred_node(s, request, &request->awake_racks);
    if (!node && request->relax_locality && !list_linked(&request->in_shunning)) {
        node = place_find_node(s, NULL, request);
        if (!node)
            list_append(&s->shunning, &request->in_shunning);
    }
    if (node) {
        *choice = (struct choice){request, node};
        return OUTCOME_PLACED;
    }
    request_refresh(request);
    member_refresh(s, &app->member);
    return OUTCOME_BLOCKED;
}

static enum outcome try_member(struct scheduler *s, struct member *member, bool is_app, size_set sizes,
                               struct choice *choice)
{
    bool has_apps = !is_app && list_empty(&CONTAINER_OF(member, struct sched_queue, member)->queues);
    sizes &= ~member->blocked;
    for (struct bidder *bidder = lineup_first(&member->lineup, sizes); bidder;
         bidder = lineup_next(bidder, sizes)) {
        enum outcome outcome =
            is_app ? try_request(s, CONTAINER_OF(bidder, struct request, bidder), choice)
                   : try_member(s, CONTAINER_OF(bidder, struct member, bidder), has_apps, sizes, choice);
        if (outcome != OUTCOME_NOTHING)
            return outcome;
    }
    return OUTCOME_NOTHING;
}

int scheduler_decide(struct scheduler *s, struct plan *plan)
{
    while (plan->count < plan->capacity) {
        struct choice choice = {0};
        enum outcome outcome = try_member(s, &s->root->member, false, ~s->no_room, &choice);
        if (outcome == OUTCOME_NOTHING)
            break;
        if (outcome == OUTCOME_BLOCKED)
            continue;
        struct sched_container *container = container_grant(s, choice.request, choice.node);
        if (!container)
            return -ENOMEM;
        plan->grants[plan->count++] = container;
    }
    return 0;
}
