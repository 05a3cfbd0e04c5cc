#include "rm/server/lane.h"

#include <assert.h>
#include <errno.h>

enum { LANE_ITEMS = 4096 };

static void wake_peer(struct loop_task *task)
{
    loop_wake(CONTAINER_OF(task, struct lane_end, wake_peer)->peer);
}

int lane_init(struct lane *lane, struct loop *sender, struct loop *receiver)
{
    *lane = (struct lane){
        .out = ring_new(LANE_ITEMS),
        .back = ring_new(LANE_ITEMS),
        .sender = {sender, receiver, {.run = wake_peer}},
        .receiver = {receiver, sender, {.run = wake_peer}},
    };
    return lane->out && lane->back ? 0 : -ENOMEM;
}

void lane_fini(struct lane *lane)
{
    loop_task_cancel(&lane->sender.wake_peer);
    loop_task_cancel(&lane->receiver.wake_peer);
    ring_free(lane->out);
    ring_free(lane->back);
    *lane = (struct lane){0};
}

static void push(struct ring *ring, struct lane_end *end, struct list *item)
{
    bool had_room UNUSED = ring_push(ring, item);
    assert(had_room);
    loop_defer(end->loop, &end->wake_peer);
}

size_t lane_depth(const struct lane *lane)
{
    return lane->depth;
}

bool lane_is_full(const struct lane *lane)
{
    return lane->depth >= LANE_ITEMS;
}

void lane_send(struct lane *lane, struct list *item)
{
    if (lane_is_full(lane))
        list_append(&lane->waiting, item);
    else
        push(lane->out, &lane->sender, item);
    lane->depth++;
}

struct list *lane_reclaim(struct lane *lane)
{
    struct list *item = ring_pop(lane->back);
    if (!item)
        return NULL;
    lane->depth--;
    struct list *next = list_pop(&lane->waiting);
    if (next)
        push(lane->out, &lane->sender, next);
    return item;
}

struct list *lane_receive(struct lane *lane)
{
    return ring_pop(lane->out);
}

void lane_return(struct lane *lane, struct list *item)
{
    push(lane->back, &lane->receiver, item);
}

struct list *lane_drain(struct lane *lane)
{
    if (!lane->out || !lane->back)
        return NULL;
    struct list *item = ring_pop(lane->out);
    if (!item)
        item = ring_pop(lane->back);
    return item ? item : list_pop(&lane->waiting);
}
