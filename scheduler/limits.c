/* What an application may still be granted, and why it waits. */
#include "scheduler/model.h"

static struct resource unlimited(void)
{
    struct resource room;
    for (int i = 0; i < RESOURCE_MAX; i++)
        room.amount[i] = INT64_MAX;
    return room;
}

struct resource queue_room(const struct sched_queue *queue)
{
    if (!queue->has_maximum)
        return unlimited();
    struct resource room = queue->maximum;
    resource_add(&room, &queue->member.standing.allocated, -1);
    return room;
}

struct resource policy_room(const struct sched_app *app)
{
    const struct sched_queue *queue = app->member.parent;
    struct resource room = unlimited();
    if (queue->policy->limit)
        queue->policy->limit(&app->member.standing, &queue->member.standing, &room);
    return room;
}

static struct resource free_for(const struct scheduler *s, const struct sched_app *app)
{
    struct resource room = s->capacity;
    resource_add(&room, &s->root->member.standing.allocated, -1);
    TABLE_EACH(place, &app->blacklist, struct place) {
        if (place_is_rack(place))
            resource_add(&room, place->free, -1);
        LIST_EACH(node, &place->nodes, struct sched_node, on_host) {
            if (!app_blacklists(app, node->rack))
                resource_add(&room, &node->free, -1);
        }
    }
    return room;
}

struct resource scheduler_headroom(const struct scheduler *s, const struct sched_app *app)
{
    struct resource room = free_for(s, app), limit = policy_room(app);
    resource_lower_to(&room, &limit);
    for (const struct sched_queue *queue = app->member.parent; queue; queue = queue->member.parent) {
        limit = queue_room(queue);
        resource_lower_to(&room, &limit);
    }
    resource_raise_to(&room, &(struct resource){{0}});
    return room;
}

struct wait scheduler_wait(const struct scheduler *s, const struct sched_app *app)
{
    const struct request *first = NULL;
    LIST_EACH(request, &app->wanting, struct request, in_wanting) {
        if (!first || request->key.priority < first->key.priority)
            first = request;
    }
    if (!first)
        return (struct wait){.reason = WAIT_NONE};

    const struct resource *size = &first->key.size;
    if (s->node_count == 0)
        return (struct wait){.reason = WAIT_NO_NODES, .size = *size};
    if (!room_find(&s->capacities, size, NULL, NULL))
        return (struct wait){WAIT_NO_NODE_LARGE_ENOUGH, *size, room_most(&s->capacities), NULL};
    for (const struct sched_queue *queue = app->member.parent; queue; queue = queue->member.parent) {
        struct resource room = queue_room(queue);
        if (!resource_fits(size, &room))
            return (struct wait){WAIT_QUEUE_AT_MAX, *size, room, queue};
    }
    struct resource room = policy_room(app);
    if (!resource_fits(size, &room))
        return (struct wait){WAIT_POLICY_LIMIT, *size, room, NULL};
    if (!room_find(&s->room, size, NULL, NULL))
        return (struct wait){WAIT_NO_ROOM, *size, room_most(&s->room), NULL};
    if (first->bidder.wants)
        return (struct wait){.reason = WAIT_NONE};
    return (struct wait){.reason = first->relax_locality ? WAIT_BLACKLIST : WAIT_LOCALITY, .size = *size};
}
