/* Protobuf messages that are written one after another read as one message. A request is put together here
 * from such parts, in the order of the field numbers. */
#include "perf/load/heartbeat.h"

#include "proto/convert.h"
#include "proto/cursor.h"

enum { HEARTBEAT_STATUS_FIELD = 1, REGISTRATION_STATUS_FIELD = 12 };

static void put_message(struct buf *out, const ProtobufCMessage *message)
{
    uint8_t *bytes = buf_extend(out, protobuf_c_message_get_packed_size(message));
    if (bytes)
        protobuf_c_message_pack(message, bytes);
}

void heartbeat_put_status(struct buf *out, const struct container_status *status)
{
    AUTO_ARENA struct arena arena = {0};
    bool running = status->exit_status == CONTAINER_EXIT_NONE;
    struct wire_container_id id;
    Pb__Resource size;
    Pb__ContainerStatus wire = PB__CONTAINER_STATUS__INIT;
    wire.container_id = wire_container_id(&id, status->id);
    PB_SET(&wire, state, running ? PB__CONTAINER_STATE__C_RUNNING : PB__CONTAINER_STATE__C_COMPLETE);
    wire.diagnostics = "";
    PB_SET(&wire, exit_status, status->exit_status);
    wire.capability = wire_resource_in_full(&size, &resource_types_basic, &status->size, &arena);
    PB_SET(&wire, executiontype, PB__EXECUTION_TYPE__GUARANTEED);
    PB_SET(&wire, container_sub_state,
           running ? PB__CONTAINER_SUB_STATE__CSS_RUNNING : PB__CONTAINER_SUB_STATE__CSS_DONE);

    Pb__StringStringMap host = PB__STRING_STRING_MAP__INIT, ip = PB__STRING_STRING_MAP__INIT;
    host.key = "HOST";
    host.value = (char *)status->host;
    ip.key = "IPS";
    ip.value = (char *)status->ip;
    wire.container_attributes = (Pb__StringStringMap *[]){&host, &ip};
    wire.n_container_attributes = 2;

    Pb__NodeStatus entry = PB__NODE_STATUS__INIT;
    entry.containersstatuses = (Pb__ContainerStatus *[]){&wire};
    entry.n_containersstatuses = 1;
    out->failed |= arena.failed;
    put_message(out, &entry.base);
}

static Pb__ResourceUtilization wire_utilization(const struct utilization *utilization)
{
    Pb__ResourceUtilization wire = PB__RESOURCE_UTILIZATION__INIT;
    PB_SET(&wire, pmem, utilization->physical_mb);
    PB_SET(&wire, vmem, utilization->virtual_mb);
    PB_SET(&wire, cpu, utilization->cores);
    return wire;
}

static Pb__OpportunisticContainersStatus wire_no_opportunistic_containers(void)
{
    Pb__OpportunisticContainersStatus wire = PB__OPPORTUNISTIC_CONTAINERS_STATUS__INIT;
    PB_SET(&wire, running_opport_containers, 0);
    PB_SET(&wire, opport_memory_used, 0);
    PB_SET(&wire, opport_cores_used, 0);
    PB_SET(&wire, queued_opport_containers, 0);
    PB_SET(&wire, wait_queue_length, 0);
    PB_SET(&wire, opport_queue_capacity, 0);
    return wire;
}

static void put_node_status(struct buf *out, uint8_t field, const struct heartbeat *heartbeat)
{
    Pb__NodeId id;
    Pb__NodeStatus head = PB__NODE_STATUS__INIT;
    head.node_id = wire_node_id(&id, heartbeat->host, heartbeat->port);
    PB_SET(&head, response_id, heartbeat->response_id);

    Pb__NodeHealthStatus health = PB__NODE_HEALTH_STATUS__INIT;
    PB_SET(&health, is_node_healthy, true);
    health.health_report = "";
    PB_SET(&health, last_health_report_time, heartbeat->health_checked_ms);

    Pb__ResourceUtilization of_containers = wire_utilization(&heartbeat->of_containers);
    Pb__ResourceUtilization of_node = wire_utilization(&heartbeat->of_node);
    Pb__StringFloatMap gpu = PB__STRING_FLOAT_MAP__INIT; /* Stock sends it with or without a GPU. */
    gpu.key = "yarn.io/gpu";
    of_node.customresources = (Pb__StringFloatMap *[]){&gpu};
    of_node.n_customresources = 1;
    Pb__OpportunisticContainersStatus opportunistic = wire_no_opportunistic_containers();

    Pb__NodeStatus tail = PB__NODE_STATUS__INIT;
    tail.nodehealthstatus = &health;
    tail.containers_utilization = &of_containers;
    tail.node_utilization = &of_node;
    tail.opportunistic_containers_status = &opportunistic;
    if (heartbeat->changes_only) {
        PB_SET(&tail, changes_only, true);
        PB_SET(&tail, packed_usage, heartbeat->packed_usage);
    }

    size_t len = protobuf_c_message_get_packed_size(&head.base) + heartbeat->statuses.len +
                 protobuf_c_message_get_packed_size(&tail.base);
    uint8_t prefix[1 + VARINT_MAX_BYTES] = {(uint8_t)(field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)};
    buf_append(out, prefix, (size_t)(varint_put(prefix + 1, len) - prefix));
    put_message(out, &head.base);
    buf_append(out, heartbeat->statuses.data, heartbeat->statuses.len);
    put_message(out, &tail.base);
}

void heartbeat_put(struct buf *out, const struct heartbeat *heartbeat)
{
    Pb__NodeHeartbeatRequest rest = PB__NODE_HEARTBEAT_REQUEST__INIT;
    rest.last_known_container_token_master_key = heartbeat->container_key;
    rest.last_known_nm_token_master_key = heartbeat->nm_key;
    PB_SET(&rest, tokensequenceno, heartbeat->token_sequence);
    put_node_status(out, HEARTBEAT_STATUS_FIELD, heartbeat);
    put_message(out, &rest.base);
}

void heartbeat_put_registration(struct buf *out, const struct heartbeat *heartbeat,
                                const struct registration *registration)
{
    AUTO_ARENA struct arena arena = {0};
    Pb__NodeId id;
    Pb__Resource size, physical_size;
    Pb__RegisterNodeManagerRequest head = PB__REGISTER_NODE_MANAGER_REQUEST__INIT;
    head.node_id = wire_node_id(&id, heartbeat->host, heartbeat->port);
    PB_SET(&head, http_port, registration->http_port);
    head.resource = wire_resource_in_full(&size, &resource_types_basic, &registration->size, &arena);
    head.nm_version = "3.4.2";
    head.physicalresource =
        wire_resource_in_full(&physical_size, &resource_types_basic, &registration->physical_size, &arena);
    out->failed |= arena.failed;
    put_message(out, &head.base);
    put_node_status(out, REGISTRATION_STATUS_FIELD, heartbeat);
}
