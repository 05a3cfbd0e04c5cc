/* The accounts of granted containers: what each is allocated, uses and is charged. */
#include "scheduler/model.h"

static void count_allocation(struct sched_container *container, int times)
{
    container->node->container_count += times;
    EACH_ANCESTOR(at, &container->request->app->member) {
        resource_add(&at->standing.allocated, &container->request->key.size, times);
        at->standing.containers += times;
    }
}

struct sched_container *container_grant(struct scheduler *s, struct request *request, struct sched_node *node)
{
    struct sched_container *container = pool_get(&s->containers);
    if (!container)
        return NULL;
    container->request = request;
    container->node = node;
    request->containers++;
    list_append(&node->containers, &container->on_node);
    count_allocation(container, 1);
    node_take(s, node, &request->key.size, 1);
    request_satisfy(s, request, node);
    member_refresh(s, &request->app->member);
    return container;
}

static struct load excess_of(const struct scheduler *s, const struct sched_container *container)
{
    const int64_t *size = container->request->key.size.amount;
    if (!s->charge_usage)
        return (struct load){0};
    return (struct load){
        MAX(container->used_memory_mb - size[RESOURCE_MEMORY], 0),
        MAX(container->used_millicores - size[RESOURCE_VCORES] * MILLICORES_PER_VCORE, 0),
    };
}

/* Returns whether the charge changed. */
static bool count_usage(const struct scheduler *s, struct sched_container *container, uint32_t memory_mb,
                        uint32_t millicores)
{
    struct load more_used = {(int64_t)memory_mb - container->used_memory_mb,
                             (int64_t)millicores - container->used_millicores};
    if (more_used.memory_mb == 0 && more_used.millicores == 0)
        return false;
    struct load before = excess_of(s, container);
    container->used_memory_mb = memory_mb;
    container->used_millicores = millicores;
    struct load after = excess_of(s, container);
    EACH_ANCESTOR(at, &container->request->app->member) {
        at->standing.used.memory_mb += more_used.memory_mb;
        at->standing.used.millicores += more_used.millicores;
        at->standing.excess.memory_mb += after.memory_mb - before.memory_mb;
        at->standing.excess.millicores += after.millicores - before.millicores;
    }
    return after.memory_mb != before.memory_mb || after.millicores != before.millicores;
}

void scheduler_measure(struct scheduler *s, struct sched_container *container, uint32_t memory_mb,
                       uint32_t millicores)
{
    if (count_usage(s, container, memory_mb, millicores))
        member_refresh(s, &container->request->app->member);
}

void scheduler_release(struct scheduler *s, struct sched_container *container)
{
    struct request *request = container->request;
    count_usage(s, container, 0, 0);
    count_allocation(container, -1);
    list_remove(&container->on_node);
    node_take(s, container->node, &request->key.size, -1);
    queue_unblock(s, request->app->member.parent);
    member_refresh(s, &request->app->member);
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
