/* Nodes, and the indexes of their room. */
#include <assert.h>
#include <errno.h>

#include "scheduler/model.h"

enum { INDEXES_PER_NODE = 3 };

static void offer_room(struct scheduler *s, struct sched_node *node, bool has_grown)
{
    room_set(&s->room, &s->levels, &node->in_cluster, &node->free);
    room_set(&node->rack->room, &s->levels, &node->in_rack, &node->free);
    if (has_grown) {
        s->no_room &= ~sizes_fitting(&s->sizes, s->no_room, &node->free);
        requests_wake_for(s, node);
    }
}

void node_take(struct scheduler *s, struct sched_node *node, const struct resource *size, int times)
{
    resource_add(&node->free, size, -times);
    resource_add(node->rack->free, size, -times);
    if (!node->paused)
        offer_room(s, node, times < 0);
}

void scheduler_node_pause(struct scheduler *s, struct sched_node *node, bool paused)
{
    node->paused = paused;
    if (paused) {
        room_remove(&s->room, &s->levels, &node->in_cluster);
        room_remove(&node->rack->room, &s->levels, &node->in_rack);
    } else {
        offer_room(s, node, true);
    }
}

int scheduler_node_add(struct scheduler *s, const char *host, const char *rack,
                       const struct resource *capacity, void *owner, struct sched_node **node)
{
    if (host[0] == '/' || rack[0] != '/')
        return -EINVAL;
    if (pool_reserve(&s->levels, INDEXES_PER_NODE * ((size_t)s->node_count + 1)) < 0)
        return -ENOMEM;
    struct sched_node *added = pool_get(&s->nodes);
    if (!added)
        return -ENOMEM;
    added->host = place_acquire(s, host);
    added->rack = place_acquire(s, rack);
    if (!added->host || !added->rack) {
        place_release(s, added->host);
        place_release(s, added->rack);
        pool_put(&s->nodes, added);
        return -ENOMEM;
    }
    added->owner = owner;
    added->capacity = *capacity;
    list_append(&added->host->nodes, &added->on_host);
    room_set(&s->capacities, &s->levels, &added->by_capacity, capacity);
    s->node_count++;
    resource_add(&s->capacity, capacity, 1);
    members_follow_capacity(s);
    node_take(s, added, capacity, -1);
    *node = added;
    return 0;
}

void scheduler_node_remove(struct scheduler *s, struct sched_node *node)
{
    assert(node->container_count == 0);
    scheduler_node_pause(s, node, true);
    room_remove(&s->capacities, &s->levels, &node->by_capacity);
    list_remove(&node->on_host);
    resource_add(node->rack->free, &node->capacity, -1);
    resource_add(&s->capacity, &node->capacity, -1);
    s->node_count--;
    place_release(s, node->host);
    place_release(s, node->rack);
    pool_put(&s->nodes, node);
    members_follow_capacity(s);
}

struct node_view scheduler_node_view(const struct sched_node *node)
{
    struct node_view view = {node->owner, node->capacity, &node->containers, node->container_count};
    resource_add(&view.allocated, &node->free, -1);
    return view;
}

struct cluster_view scheduler_cluster_view(const struct scheduler *s)
{
    return (struct cluster_view){s->capacity, room_most(&s->capacities), s->node_count};
}
