#include "perf/load/want.h"

#include "common/table.h"
#include "perf/load/messages.h"

static struct want want_of(const struct options *options, int32_t quarters, int64_t run_ms)
{
    struct want want = {.size = options->container_size, .priority = ASK_PRIORITY, .run_ms = run_ms};
    if (options->mixed_sizes) {
        want.size.amount[RESOURCE_MEMORY] = MAX(want.size.amount[RESOURCE_MEMORY] * quarters / 4, 1);
        want.priority = quarters;
    }
    return want;
}

struct want want_standing(const struct options *options, int64_t app)
{
    /* They average the usual size, also among every DATA_STRIDE-th application. */
    static const int32_t quarters[] = {2, 6, 3, 5};
    return want_of(options, quarters[app / DATA_STRIDE % 4], RUNS_FOR_EVER);
}

struct want want_task(const struct options *options, const struct phase *phase, int64_t turn)
{
    /* None is above the usual size, because standing containers never make room for one. */
    static const int32_t quarters[] = {1, 2, 4};
    uint64_t dice = hash_more(1, (uint64_t)turn);
    struct want want = want_of(options, quarters[dice % 3], options->task_ms);
    if ((int64_t)(dice / 3 % 100) >= phase->local_percent)
        return want;
    uint64_t strides = (uint64_t)MAX(options->nodes / DATA_STRIDE, 1);
    for (; want.host_count < WANT_HOSTS; want.host_count++) {
        dice = hash_more(dice, 1);
        want.hosts[want.host_count] =
            ((int64_t)(dice % strides) * DATA_STRIDE + turn % options->apps % DATA_STRIDE) % options->nodes;
    }
    return want;
}

struct want want_blocked(const struct options *options, enum blocked_by blocked_by)
{
    struct want want = want_of(options, 1, RUNS_FOR_EVER);
    want.absent_host = blocked_by == BLOCKED_BY_HOST;
    return want;
}

void want_add_asks(const struct want *want, int64_t count, const struct nodes *nodes,
                   Pb__AllocateRequest *request, struct arena *arena)
{
    size_t first = request->n_ask;
    if (want->absent_host) {
        messages_add_ask(request, &want->size, ABSENT_HOST, count, true, arena);
        messages_add_ask(request, &want->size, DEFAULT_RACK_NAME, count, false, arena);
    }
    for (int i = 0; i < want->host_count; i++) {
        messages_add_ask(request, &want->size, nodes_host(nodes, want->hosts[i]), count, true, arena);
        messages_add_ask(request, &want->size, nodes_rack(nodes, want->hosts[i], arena), count, true, arena);
    }
    messages_add_ask(request, &want->size, "*", count, !want->absent_host, arena);
    for (size_t i = first; i < request->n_ask; i++)
        request->ask[i]->priority->priority = want->priority;
}
