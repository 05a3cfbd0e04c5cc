/* What a NodeManager sends, byte for byte as stock 3.4.2 does.
 *
 * A container's status seldom changes, so it is encoded once and then copied into each heartbeat. */
#pragma once

#include "common/buf.h"
#include "common/ids.h"
#include "common/resource.h"
#include "proto/tracker.pb-c.h"

struct container_status {
    struct container_id id;
    struct resource size;
    int32_t exit_status;   /* CONTAINER_EXIT_NONE while it runs. */
    const char *host, *ip; /* Of its node. */
};

/* Appends one entry of NodeStatus.containersStatuses. */
void heartbeat_put_status(struct buf *out, const struct container_status *status);

struct utilization {
    int32_t physical_mb, virtual_mb;
    float cores;
};

struct heartbeat {
    const char *host;
    int port;
    int32_t response_id;
    ProtobufCBinaryData statuses; /* From heartbeat_put_status. */
    int64_t health_checked_ms;
    struct utilization of_containers, of_node;
    Pb__MasterKey *container_key, *nm_key;
    int64_t token_sequence;
    bool changes_only;
    ProtobufCBinaryData packed_usage; /* With changes_only. */
};

/* Appends a NodeHeartbeatRequest. */
void heartbeat_put(struct buf *out, const struct heartbeat *heartbeat);

struct registration {
    int http_port;
    struct resource size, physical_size;
};

/* Appends a RegisterNodeManagerRequest, which holds the node's status but neither its keys nor containers. */
void heartbeat_put_registration(struct buf *out, const struct heartbeat *heartbeat,
                                const struct registration *registration);
