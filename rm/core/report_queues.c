/* Reports of queues. */
#include <string.h>

#include "proto/heddle.pb-c.h"
#include "rm/core/handlers.h"

#define EACH_QUEUE(queue, core)                                                                              \
    for (const struct sched_queue *queue = scheduler_root((core)->scheduler); (queue); /* NOLINT */          \
         (queue) = scheduler_queue_next(queue))

float dominant_fraction(struct resource part, struct resource whole)
{
    float most = 0;
    for (int i = 0; i < RESOURCE_MAX; i++)
        if (whole.amount[i] > 0)
            most = MAX(most, (float)part.amount[i] / (float)whole.amount[i]);
    return most;
}

static size_t count_queues(const struct core *core)
{
    size_t count = 0;
    EACH_QUEUE(queue, core)
        count++;
    return count;
}

static Pb__QueueStatistics *report_statistics(const struct core *core, struct arena *arena,
                                              const struct queue_view *view)
{
    const struct standing *standing = view->standing;
    struct resource available = scheduler_cluster_view(core->scheduler).capacity;
    resource_add(&available, &scheduler_queue_view(scheduler_root(core->scheduler)).standing->allocated, -1);
    Pb__QueueStatistics statistics = PB__QUEUE_STATISTICS__INIT;
    PB_SET(&statistics, numappsrunning, view->apps);
    PB_SET(&statistics, availablememorymb, available.amount[RESOURCE_MEMORY]);
    PB_SET(&statistics, availablevcores, available.amount[RESOURCE_VCORES]);
    PB_SET(&statistics, allocatedmemorymb, standing->allocated.amount[RESOURCE_MEMORY]);
    PB_SET(&statistics, allocatedvcores, standing->allocated.amount[RESOURCE_VCORES]);
    PB_SET(&statistics, allocatedcontainers, standing->containers);
    PB_SET(&statistics, pendingmemorymb, standing->pending.amount[RESOURCE_MEMORY]);
    PB_SET(&statistics, pendingvcores, standing->pending.amount[RESOURCE_VCORES]);
    PB_SET(&statistics, pendingcontainers, standing->pending_containers);
    return arena_copy(arena, &statistics, sizeof(statistics));
}

/* `depth` is the number of levels of children to include. */
static Pb__QueueInfo *report_queue(const struct core *core, struct arena *arena,
                                   const struct sched_queue *queue, int depth)
{
    struct queue_view view = scheduler_queue_view(queue);
    Pb__QueueInfo info = PB__QUEUE_INFO__INIT;
    info.queuename = arena_strdup(arena, view.name);
    info.queuepath = arena_strdup(arena, view.path);
    info.queuestatistics = report_statistics(core, arena, &view);
    PB_SET(&info, state, PB__QUEUE_STATE__Q_RUNNING);
    PB_SET(&info, capacity, 1);
    PB_SET(&info, maximumcapacity, 1);
    PB_SET(&info, currentcapacity,
           dominant_fraction(view.standing->allocated, scheduler_cluster_view(core->scheduler).capacity));
    PB_SET(&info, weight, (float)view.standing->weight / WEIGHT_ONE);
    PB_SET(&info, maxparallelapps, INT32_MAX);
    PB_SET(&info, preemptiondisabled, true);
    PB_SET(&info, intraqueuepreemptiondisabled, true);
    if (depth > 0 && !view.is_leaf && PB_RESERVE(arena, &info, childqueues, count_queues(core))) {
        EACH_QUEUE(child, core) {
            if (scheduler_queue_view(child).parent == queue)
                PB_APPEND(&info, childqueues, report_queue(core, arena, child, depth - 1));
        }
    }
    return arena_copy(arena, &info, sizeof(info));
}

static bool is_within(const struct sched_queue *queue, const struct sched_queue *ancestor)
{
    while (queue && queue != ancestor)
        queue = scheduler_queue_view(queue).parent;
    return queue != NULL;
}

void on_queue_info(struct core *core, struct call *call, const void *request, void *response)
{
    const Pb__GetQueueInfoRequest *in = request;
    const struct sched_queue *queue =
        in->queuename ? scheduler_queue_find(core->scheduler, in->queuename) : NULL;
    /* Stock clients take an empty reply to mean that there is no such queue, and say so. */
    if (!queue)
        return;
    int depth = !in->includechildqueues ? 0 : in->recursive ? INT32_MAX : 1;
    Pb__QueueInfo *info = ((Pb__GetQueueInfoResponse *)response)->queueinfo =
        report_queue(core, call->arena, queue, depth);
    if (!info || !in->includeapplications || !PB_RESERVE(call->arena, info, applications, core->apps.count))
        return;
    LIST_EACH(app, &core->apps_by_age, struct app, in_core) {
        if (app->run && is_within(app->run->queue, queue))
            PB_APPEND(info, applications, report_app(core, call, app));
    }
}

/* Access control lists are off, so everybody may do everything. */
void on_queue_acls(struct core *core, struct call *call, const void *request UNUSED, void *response)
{
    static const Pb__QueueACL all[] = {PB__QUEUE_ACL__QACL_SUBMIT_APPLICATIONS,
                                       PB__QUEUE_ACL__QACL_ADMINISTER_QUEUE};
    Pb__GetQueueUserAclsInfoResponse *reply = response;
    if (!PB_RESERVE(call->arena, reply, queueuseracls, count_queues(core)))
        return;
    EACH_QUEUE(queue, core) {
        Pb__QueueUserACLInfo info = PB__QUEUE_USER_ACLINFO__INIT;
        info.queuename = arena_strdup(call->arena, scheduler_queue_view(queue).path);
        info.useracls = (Pb__QueueACL *)all;
        info.n_useracls = ARRAY_LEN(all);
        PB_APPEND(reply, queueuseracls, arena_copy(call->arena, &info, sizeof(info)));
    }
}

static Pb__Amounts *part_load(struct arena *arena, struct load load)
{
    Pb__Amounts amounts = PB__AMOUNTS__INIT;
    PB_SET(&amounts, memory_mb, load.memory_mb);
    PB_SET(&amounts, millicores, load.millicores);
    return arena_copy(arena, &amounts, sizeof(amounts));
}

static Pb__Amounts *part_amounts(struct arena *arena, const struct resource *resource)
{
    int64_t vcores = MIN(MAX(resource->amount[RESOURCE_VCORES], 0), INT64_MAX / MILLICORES_PER_VCORE);
    return part_load(arena, (struct load){resource->amount[RESOURCE_MEMORY], vcores * MILLICORES_PER_VCORE});
}

void on_list_queues(struct core *core, struct call *call, const void *request UNUSED, void *response)
{
    struct arena *arena = call->arena;
    Pb__GetQueuesResponse *reply = response;
    if (!PB_RESERVE(arena, reply, queues, count_queues(core)))
        return;
    EACH_QUEUE(queue, core) {
        struct queue_view view = scheduler_queue_view(queue);
        Pb__QueueUsage usage = PB__QUEUE_USAGE__INIT;
        usage.path = arena_strdup(arena, view.path);
        usage.policy = (char *)view.policy->name;
        usage.allocated = part_amounts(arena, &view.standing->allocated);
        usage.pending = part_amounts(arena, &view.standing->pending);
        usage.used = part_load(arena, view.standing->used);
        usage.charged = part_load(arena, standing_charged(view.standing));
        PB_SET(&usage, applications, view.apps);
        PB_SET(&usage, containers, view.standing->containers);
        PB_APPEND(reply, queues, arena_copy(arena, &usage, sizeof(usage)));
    }
}
