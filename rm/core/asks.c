/* Checks what applications ask for, and rounds it as YARN does. */
#include <inttypes.h>
#include <string.h>

#include "rm/core/state.h"

enum { PLACE_MAX_BYTES = 1024 };

struct resource allocation_ceiling(const struct core *core)
{
    struct resource ceiling = core->settings.maximum_allocation;
    struct cluster_view cluster = scheduler_cluster_view(core->scheduler);
    if (cluster.nodes > 0 && core->now.ms - core->started.ms >= core->settings.settling_ms) {
        resource_lower_to(&ceiling, &cluster.largest);
        resource_raise_to(&ceiling, &core->settings.minimum_allocation);
    }
    return ceiling;
}

static bool refuse_size(const struct core *core, struct call *call, const struct resource *size, int type)
{
    const struct settings *settings = &core->settings;
    const char *name = settings->types.type[type].name;
    struct resource ceiling = allocation_ceiling(core);
    char cause[192];
    if (size->amount[type] <= settings->maximum_allocation.amount[type])
        snprintf(cause, sizeof(cause), "No node has more");
    else if (type < RESOURCE_FIRST_EXTRA)
        snprintf(cause, sizeof(cause), "yarn.scheduler.maximum-allocation-%s is %" PRId64,
                 type == RESOURCE_MEMORY ? "mb" : "vcores", settings->maximum_allocation.amount[type]);
    else
        snprintf(cause, sizeof(cause), "See yarn.resource-types.%s.maximum-allocation", name);
    return call_fail(
        call, EXCEPTION_INVALID_RESOURCE_REQUEST,
        "Invalid resource request: a container of %s needs %" PRId64 " %s, and the maximum allocation is "
        "%" PRId64 ". %s.",
        resource_text(&settings->types, size).text, size->amount[type], name, ceiling.amount[type], cause);
}

/* Rounding never takes a size that fits under the ceiling above it, where it would wait for ever. */
static struct resource rounded(const struct settings *settings, struct resource size, struct resource ceiling)
{
    for (int i = 0; i < settings->types.count; i++) {
        int64_t step = settings->minimum_allocation.amount[i], asked = size.amount[i];
        if (step > 0)
            size.amount[i] = MAX((asked + step - 1) / step, 1) * step;
        if (asked <= ceiling.amount[i])
            size.amount[i] = MIN(size.amount[i], ceiling.amount[i]);
    }
    resource_lower_to(&size, &settings->maximum_allocation);
    return size;
}

static bool read_size(const struct core *core, struct call *call, const Pb__Resource *wire, bool is_wanted,
                      struct resource *size)
{
    struct error err;
    if (resource_from_wire(wire, &core->settings.types, size, &err) < 0)
        return call_fail(call, EXCEPTION_INVALID_RESOURCE_REQUEST, "Invalid resource request: %s", err.text);
    struct resource ceiling = allocation_ceiling(core);
    for (int i = 0; is_wanted && i < core->settings.types.count; i++)
        if (size->amount[i] > ceiling.amount[i])
            return refuse_size(core, call, size, i);
    *size = rounded(&core->settings, *size, ceiling);
    return true;
}

bool size_from_wire(const struct core *core, struct call *call, const Pb__Resource *wire,
                    struct resource *size)
{
    return read_size(core, call, wire, true, size);
}

bool refuse_label(struct call *call, const char *expression)
{
    if (!expression || expression[strspn(expression, " ")] == '\0')
        return false;
    call_fail(call, EXCEPTION_INVALID_RESOURCE_REQUEST,
              "Heddle lacks node labels, which the expression \"%s\" needs", expression);
    return true;
}

bool ask_from_wire(const struct core *core, struct call *call, const Pb__ResourceRequest *wire,
                   struct ask *ask)
{
    const char *place = wire->resource_name;
    if (!place || !*place || strlen(place) > PLACE_MAX_BYTES)
        return call_fail(call, EXCEPTION_INVALID_RESOURCE_REQUEST,
                         "Invalid resource request: it must name a host, a rack or *, in at most %d bytes",
                         PLACE_MAX_BYTES);
    if (wire->num_containers < 0)
        return call_fail(call, EXCEPTION_INVALID_RESOURCE_REQUEST,
                         "Invalid resource request: it is for %d containers", wire->num_containers);
    if (refuse_label(call, wire->node_label_expression))
        return false;
    const Pb__ExecutionTypeRequest *type = wire->execution_type_request;
    if (type && type->enforce_execution_type && type->execution_type != PB__EXECUTION_TYPE__GUARANTEED)
        return call_fail(call, EXCEPTION_INVALID_RESOURCE_REQUEST, "Heddle lacks opportunistic containers");
    *ask = (struct ask){
        .key = {.priority = wire->priority ? wire->priority->priority : 0, .id = wire->allocation_request_id},
        .place = place,
        .count = wire->num_containers,
        .relax_locality = wire->relax_locality,
    };
    /* A cancellation must work even if the one node that was large enough has gone. */
    return read_size(core, call, wire->capability, ask->count > 0, &ask->key.size);
}
