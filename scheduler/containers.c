/* The accounts of granted containers: what each is allocated, uses and is charged. A container counts in the
 * partition of its node. */
#include "scheduler/model.h"

struct app_seat *container_seat(const struct sched_container *container)
{
    struct app_seat *asked_in = container->request->seat;
    if (asked_in->seat.partition == container->node->partition)
        return asked_in;
    return as_app(seat_in(container->request->app->seats, container->node->partition));
}

static struct load excess_of(const struct scheduler *s, const struct sched_container *container)
{
    const int64_t *size = container->request->key.size.amount;
    if (!s->options.charge_usage)
        return (struct load){0};
    return (struct load){
        MAX(container->used_memory_mb - size[RESOURCE_MEMORY], 0),
        MAX(container->used_millicores - size[RESOURCE_VCORES] * MILLICORES_PER_VCORE, 0),
    };
}

static void count_load(struct seat *seat, struct load used, struct load excess)
{
    EACH_SEAT_UP(at, seat) {
        at->standing.used.memory_mb += used.memory_mb;
        at->standing.used.millicores += used.millicores;
        at->standing.excess.memory_mb += excess.memory_mb;
        at->standing.excess.millicores += excess.millicores;
    }
}

void container_count(struct scheduler *s, struct sched_container *container, int times)
{
    struct seat *seat = &container_seat(container)->seat;
    struct load excess = excess_of(s, container);
    count_load(seat,
               (struct load){(int64_t)container->used_memory_mb * times,
                             (int64_t)container->used_millicores * times},
               (struct load){excess.memory_mb * times, excess.millicores * times});
    EACH_SEAT_UP(at, seat) {
        resource_add(&at->standing.allocated, &container->request->key.size, times);
        at->standing.containers += times;
        if (times < 0)
            at->blocked = 0;
    }
    seat_refresh(s, seat);
    if (times < 0)
        requests_wake_parked(s, seat->partition, PARKED_CROWDED, NULL, NULL);
}

void container_doom(struct sched_container *container, bool is_doomed)
{
    int change = is_doomed - container->is_doomed;
    if (change == 0)
        return;
    container->is_doomed = is_doomed;
    container->request->app->doomed_count += change;
    EACH_SEAT_UP(at, &container_seat(container)->seat)
        resource_add(&at->doomed, &container->request->key.size, change);
}

struct sched_container *container_grant(struct scheduler *s, struct request *request, struct sched_node *node)
{
    if (request->grows)
        return increase_grant(s, request);
    struct sched_container *container =
        app_seat_in(request->app, node->partition) ? pool_get(&s->containers) : NULL;
    if (!container)
        return NULL;
    container->request = request;
    container->node = node;
    container->serial = (uint32_t)s->next_serial++;
    request->containers++;
    list_append(&node->containers, &container->on_node);
    node_take(s, node, request, 1);
    node->partition->filling = node;
    request_satisfy(s, request, node);
    if (node->partition != request->seat->seat.partition)
        seat_refresh(s, &request->seat->seat);
    container_count(s, container, 1);
    return container;
}

void scheduler_measure(struct scheduler *s, struct sched_container *container, uint32_t memory_mb,
                       uint32_t millicores)
{
    struct load more_used = {(int64_t)memory_mb - container->used_memory_mb,
                             (int64_t)millicores - container->used_millicores};
    if (more_used.memory_mb == 0 && more_used.millicores == 0)
        return;
    struct load before = excess_of(s, container);
    container->used_memory_mb = memory_mb;
    container->used_millicores = millicores;
    struct load after = excess_of(s, container);
    struct load more_excess = {after.memory_mb - before.memory_mb, after.millicores - before.millicores};
    struct seat *seat = &container_seat(container)->seat;
    count_load(seat, more_used, more_excess);
    if (more_excess.memory_mb != 0 || more_excess.millicores != 0)
        seat_refresh(s, seat);
}

static void prefetch(const void *object, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)object + at, 1);
}

/* In a large cluster none of this is in the cache, and the misses cost less side by side than in turn. */
static void prefetch_accounts(const struct sched_container *container)
{
    prefetch(container->node, sizeof(struct sched_node));
    prefetch(container->on_node.prev, 1);
    prefetch(container->on_node.next, 1);
    prefetch(container->request, sizeof(struct request));
    const struct app_seat *app = container->request->seat;
    prefetch(app, sizeof(*app));
    prefetch(container->node->shelf, sizeof(struct shelf));
    prefetch(container->node->host, sizeof(struct place));
    prefetch(user_of(app), sizeof(struct user_seat));
    prefetch(leaf_of(app), offsetof(struct queue_seat, fair_share));
}

void scheduler_release(struct scheduler *s, struct sched_container *container)
{
    struct request *request = container->request;
    prefetch_accounts(container);
    if (container->is_growing)
        increase_cancel(s, container);
    container_doom(container, false);
    container_count(s, container, -1);
    list_remove(&container->on_node);
    node_take(s, container->node, request, -1);
    request->containers--;
    request_free_if_idle(s, request);
    pool_put(&s->containers, container);
}

const struct request_key *scheduler_container_key(const struct sched_container *container)
{
    return &container->request->key;
}

void *scheduler_container_app(const struct sched_container *container)
{
    return container->request->app->owner;
}

void *scheduler_container_node(const struct sched_container *container)
{
    return container->node->owner;
}
