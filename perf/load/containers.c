#include "perf/load/containers.h"

#include "common/table.h"
#include "perf/load/heartbeat.h"
#include "proto/convert.h"
#include "proto/usage.h"

struct container {
    struct containers *owner;
    struct list link;
    struct container_status status;
    struct buf encoded; /* `status`, for a heartbeat. */
    bool announced;     /* A heartbeat has carried `status`. */
    int64_t started_ms;
    struct loop_timer exit;
};

static bool has_exited(const struct container *container)
{
    return container->status.exit_status != CONTAINER_EXIT_NONE;
}

static void container_free(struct container *container)
{
    struct containers *owner = container->owner;
    resource_add(&owner->used, &container->status.size, -1);
    owner->count--;
    loop_timer_cancel(owner->run->loop, &container->exit);
    list_remove(&container->link);
    buf_fini(&container->encoded);
    free(container);
}

void containers_fini(struct containers *containers)
{
    LIST_EACH(container, &containers->all, struct container, link)
        container_free(container);
}

static void set_status(struct container *container, int32_t exit_status)
{
    container->owner->unannounced += container->announced;
    container->announced = false;
    container->status.exit_status = exit_status;
    container->encoded.len = 0;
    heartbeat_put_status(&container->encoded, &container->status);
    if (container->encoded.failed)
        run_fail(container->owner->run, "out of memory");
}

static void on_exit_due(struct loop_timer *timer)
{
    struct container *container = CONTAINER_OF(timer, struct container, exit);
    if (!has_exited(container))
        set_status(container, 0);
    container->owner->on_exit(container->owner);
}

void containers_start(struct containers *containers, struct container_id id, const struct resource *size,
                      int64_t run_ms)
{
    struct run *run = containers->run;
    struct container *container = malloc(sizeof(*container));
    if (!container) {
        run_fail(run, "out of memory");
        return;
    }
    *container = (struct container){
        .owner = containers,
        .status = {.id = id, .size = *size, .host = containers->host, .ip = containers->host},
        .started_ms = loop_now_ms(run->loop),
        .exit.on_due = on_exit_due,
    };
    set_status(container, CONTAINER_EXIT_NONE);
    if (run_ms != RUNS_FOR_EVER)
        loop_timer_start(run->loop, &container->exit, run_ms);
    list_append(&containers->all, &container->link);
    containers->count++;
    containers->unannounced++;
    resource_add(&containers->used, size, 1);
}

void containers_stop(struct containers *containers, struct container_id id)
{
    LIST_EACH(container, &containers->all, struct container, link) {
        if (!container_id_equal(container->status.id, id))
            continue;
        set_status(container, CONTAINER_EXIT_STOPPED_BY_RM);
        resource_add(&containers->used, &container->status.size, -1);
        container->status.size = (struct resource){{0}};
    }
}

static void container_kill(struct container *container, int32_t exit_status)
{
    struct run *run = container->owner->run;
    if (has_exited(container))
        return;
    run->tally->counts[COUNT_CLEANED_UP]++;
    set_status(container, exit_status);
    loop_timer_start(run->loop, &container->exit, 0);
}

void containers_clean_up(struct containers *containers, const Pb__NodeHeartbeatResponse *orders)
{
    if (orders->n_containers_to_cleanup == 0 && orders->n_applications_to_cleanup == 0)
        return;
    LIST_EACH(container, &containers->all, struct container, link) {
        struct container_id id = container->status.id;
        for (size_t i = 0; i < orders->n_containers_to_cleanup; i++)
            if (container_id_equal(id, container_id_from_wire(orders->containers_to_cleanup[i])))
                container_kill(container, CONTAINER_EXIT_STOPPED_BY_RM);
        for (size_t i = 0; i < orders->n_applications_to_cleanup; i++)
            if (app_id_equal(id.attempt.app, app_id_from_wire(orders->applications_to_cleanup[i])))
                container_kill(container, CONTAINER_EXIT_APP_FINISHED);
    }
}

/* About half of what was allocated, and different in each heartbeat, as real figures are. */
static struct usage container_usage(const struct container *container, int64_t now_ms)
{
    uint64_t noise = hash_more((uint64_t)container->status.id.number, (uint64_t)now_ms);
    uint64_t bytes = (uint64_t)container->status.size.amount[RESOURCE_MEMORY] << 20;
    uint64_t vcores = (uint64_t)container->status.size.amount[RESOURCE_VCORES];
    uint64_t memory_bytes = bytes / 2 + noise % (bytes / 8);
    return (struct usage){
        .cpu_ns = (uint64_t)((now_ms - container->started_ms) * NS_PER_MS) * vcores / 2,
        .memory_bytes = memory_bytes,
        .peak_memory_bytes = bytes / 4 * 3,
        .working_set_bytes = memory_bytes - bytes / 16,
        .cpu_millicores = (uint32_t)(vcores * 400 + noise % 200),
        .source = USAGE_BPF,
    };
}

void containers_announce(struct containers *containers, struct buf *statuses, struct buf *packed_usage)
{
    struct run *run = containers->run;
    LIST_EACH(container, &containers->all, struct container, link) {
        if (!packed_usage || !container->announced) {
            buf_append(statuses, container->encoded.data, container->encoded.len);
            run->tally->counts[COUNT_STATUSES]++;
        }
        container->announced = true;
        if (has_exited(container)) {
            container_free(container);
        } else if (packed_usage) {
            struct usage usage = container_usage(container, loop_now_ms(run->loop));
            usage_pack(packed_usage, container->status.id, &usage);
        }
    }
    containers->unannounced = 0;
}
