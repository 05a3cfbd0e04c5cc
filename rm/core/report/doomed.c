/* Warns an AM of the containers that it is about to lose, in the form that its policy has in YARN. */
#include "rm/core/handlers.h"

/* Under Capacity it may give back others instead, as much as this many containers of the least size. */
static Pb__PreemptionResourceRequest *part_demand(const struct core *core, struct arena *arena,
                                                  int64_t memory_mb)
{
    struct resource least = core->rules.tree->minimum_allocation;
    int64_t step_mb = MAX(least.amount[RESOURCE_MEMORY], 1);
    Pb__ResourceRequest request = PB__RESOURCE_REQUEST__INIT;
    request.priority = part_priority(arena, -1);
    request.resource_name = PLACE_ANY;
    request.capability = part_resource(core, arena, least);
    PB_SET(&request, num_containers, (int32_t)MIN((memory_mb + step_mb - 1) / step_mb, INT32_MAX));
    Pb__PreemptionResourceRequest demand = PB__PREEMPTION_RESOURCE_REQUEST__INIT;
    demand.resource = arena_copy(arena, &request, sizeof(request));
    return arena_copy(arena, &demand, sizeof(demand));
}

Pb__PreemptionMessage *report_doomed(const struct core *core, struct arena *arena, const struct app *app)
{
    size_t doomed = (size_t)scheduler_app_view(app->run->sched).doomed;
    Pb__PreemptionContract contract = PB__PREEMPTION_CONTRACT__INIT;
    if (doomed == 0 || !PB_RESERVE(arena, &contract, container, doomed))
        return NULL;
    int64_t memory_mb = 0;
    ROSTER_EACH(container, &app->run->containers) {
        if (!container->sched.is_doomed || container->state == CONTAINER_GRANTED)
            continue;
        Pb__PreemptionContainer entry = PB__PREEMPTION_CONTAINER__INIT;
        entry.id = part_container_id(arena, container_id_of(container));
        PB_APPEND(&contract, container, arena_copy(arena, &entry, sizeof(entry)));
        memory_mb += scheduler_container_key(&container->sched)->size.amount[RESOURCE_MEMORY];
    }
    if (contract.n_container == 0)
        return NULL;

    Pb__PreemptionMessage message = PB__PREEMPTION_MESSAGE__INIT;
    if (core->rules.tree->kind == SCHEDULER_FAIR) {
        Pb__StrictPreemptionContract strict = PB__STRICT_PREEMPTION_CONTRACT__INIT;
        strict.container = contract.container;
        strict.n_container = contract.n_container;
        message.strictcontract = arena_copy(arena, &strict, sizeof(strict));
    } else if (PB_RESERVE(arena, &contract, resource, 1)) {
        PB_APPEND(&contract, resource, part_demand(core, arena, memory_mb));
        message.contract = arena_copy(arena, &contract, sizeof(contract));
    }
    return arena_copy(arena, &message, sizeof(message));
}
