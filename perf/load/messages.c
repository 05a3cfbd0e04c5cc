#include "perf/load/messages.h"

#include "proto/convert.h"

const ProtobufCMessage *messages_submission(struct submission *wire, struct app_id id, const char *queue)
{
    pb__container_launch_context__init(&wire->nothing_to_launch);
    pb__application_submission_context__init(&wire->context);
    wire->context.application_id = wire_app_id(&wire->id, id);
    wire->context.application_name = "heddle-load";
    wire->context.queue = (char *)queue;
    wire->context.am_container_spec = &wire->nothing_to_launch;
    PB_SET(&wire->context, unmanaged_am, true);
    PB_SET(&wire->context, maxappattempts, 1);
    pb__submit_application_request__init(&wire->request);
    wire->request.application_submission_context = &wire->context;
    return &wire->request.base;
}

void messages_manage_master(struct submission *wire, const struct resource *size)
{
    static char *command[] = {"true"};
    wire->nothing_to_launch.command = command;
    wire->nothing_to_launch.n_command = 1;
    wire->context.unmanaged_am = false;
    wire->context.resource = wire_resource(&wire->master_size, &resource_types_basic, size, NULL);
}

Pb__RegisterApplicationMasterRequest messages_registration(void)
{
    Pb__RegisterApplicationMasterRequest request = PB__REGISTER_APPLICATION_MASTER_REQUEST__INIT;
    request.host = "127.0.0.1";
    PB_SET(&request, rpc_port, -1);
    request.tracking_url = "";
    return request;
}

void messages_add_ask(Pb__AllocateRequest *request, const struct resource *size, const char *place,
                      int64_t count, bool may_use_place, struct arena *arena)
{
    struct {
        Pb__ResourceRequest ask;
        Pb__Priority priority;
        Pb__Resource size;
        Pb__ExecutionTypeRequest type;
    } *wire = arena_alloc(arena, sizeof(*wire));
    if (!wire)
        return;
    pb__resource_request__init(&wire->ask);
    wire->ask.priority = wire_priority(&wire->priority, ASK_PRIORITY);
    wire->ask.resource_name = (char *)place;
    wire->ask.capability = wire_resource_in_full(&wire->size, &resource_types_basic, size, arena);
    PB_SET(&wire->ask, num_containers, (int32_t)count);
    PB_SET(&wire->ask, relax_locality, may_use_place);
    pb__execution_type_request__init(&wire->type);
    PB_SET(&wire->type, execution_type, PB__EXECUTION_TYPE__GUARANTEED);
    PB_SET(&wire->type, enforce_execution_type, false);
    wire->ask.execution_type_request = &wire->type;
    PB_SET(&wire->ask, allocation_request_id, 0);
    request->ask[request->n_ask++] = &wire->ask;
}
