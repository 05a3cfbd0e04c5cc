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
    bool is_standing, is_overdue;
    int64_t started_ms;
    struct loop_timer exit;
};

struct gauge {
    struct container_id id;
    int32_t mb, vcores;
    int64_t started_ms;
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
    buf_fini(&containers->digest);
}

static void set_status(struct container *container, int32_t exit_status)
{
    container->owner->unannounced += container->announced;
    container->announced = false;
    container->owner->digest_kind = DIGEST_STALE;
    container->status.exit_status = exit_status;
    container->encoded.len = 0;
    heartbeat_put_status(&container->encoded, &container->status);
    if (container->encoded.failed)
        run_fail(container->owner->run, "out of memory");
}

static void on_exit_due(struct loop_timer *timer)
{
    struct container *container = CONTAINER_OF(timer, struct container, exit);
    container->is_overdue = !has_exited(container) && !container->announced;
    if (container->is_overdue)
        return;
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
        .is_standing = run_ms == RUNS_FOR_EVER,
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

void containers_end_oldest(struct containers *containers)
{
    LIST_EACH(container, &containers->all, struct container, link) {
        if (container->is_standing && container->announced) {
            containers->run->has_turned_over = true;
            on_exit_due(&container->exit);
            return;
        }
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
static struct usage gauge_read(const struct gauge *gauge, int64_t now_ms)
{
    uint64_t noise = hash_more((uint64_t)gauge->id.number, (uint64_t)now_ms);
    uint64_t bytes = (uint64_t)gauge->mb << 20;
    uint64_t vcores = (uint64_t)gauge->vcores;
    uint64_t memory_bytes = bytes / 2 + (noise >> 54) * (bytes >> 13);
    return (struct usage){
        .cpu_ns = (uint64_t)((now_ms - gauge->started_ms) * NS_PER_MS) * vcores / 2,
        .memory_bytes = memory_bytes,
        .peak_memory_bytes = bytes / 4 * 3,
        .working_set_bytes = memory_bytes - bytes / 16,
        .cpu_millicores = (uint32_t)(vcores * 400 + noise % 200),
        .source = USAGE_BPF,
    };
}

static void add_to_digest(const struct container *container, bool as_gauge)
{
    const struct container_status *status = &container->status;
    struct gauge gauge = {status->id, (int32_t)status->size.amount[RESOURCE_MEMORY],
                          (int32_t)status->size.amount[RESOURCE_VCORES], container->started_ms};
    if (as_gauge)
        buf_append(&container->owner->digest, &gauge, sizeof(gauge));
    else
        buf_append(&container->owner->digest, container->encoded.data, container->encoded.len);
}

/* Appends the statuses that the new digest does not carry. */
static void announce_news(struct containers *containers, struct buf *statuses, bool changes_only)
{
    struct run *run = containers->run;
    containers->digest.len = 0;
    LIST_EACH(container, &containers->all, struct container, link) {
        if (has_exited(container) || (changes_only && !container->announced)) {
            buf_append(statuses, container->encoded.data, container->encoded.len);
            run->tally->counts[COUNT_STATUSES]++;
        }
        container->announced = true;
        if (container->is_overdue)
            loop_timer_start(run->loop, &container->exit, 0);
        if (has_exited(container))
            container_free(container);
        else
            add_to_digest(container, changes_only);
    }
    containers->unannounced = 0;
    containers->digest_kind = changes_only ? DIGEST_GAUGES : DIGEST_STATUSES;
    if (containers->digest.failed)
        run_fail(run, "out of memory");
}

void containers_announce(struct containers *containers, struct buf *statuses, struct buf *packed_usage)
{
    struct run *run = containers->run;
    const struct buf *digest = &containers->digest;
    if (containers->digest_kind != (packed_usage ? DIGEST_GAUGES : DIGEST_STATUSES))
        announce_news(containers, statuses, packed_usage != NULL);
    if (!packed_usage) {
        buf_append(statuses, digest->data, digest->len);
        run->tally->counts[COUNT_STATUSES] += (uint64_t)containers->count;
        return;
    }
    const struct gauge *gauges = (const void *)digest->data;
    int64_t now_ms = loop_now_ms(run->loop);
    for (size_t i = 0; i < digest->len / sizeof(*gauges); i++) {
        struct usage usage = gauge_read(&gauges[i], now_ms);
        usage_pack(packed_usage, gauges[i].id, &usage);
    }
}
