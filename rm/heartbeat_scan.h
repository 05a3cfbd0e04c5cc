/* Reads from an encoded nodeHeartbeat request just enough to tell whether it holds news. It allocates
 * nothing, and costs a small part of decoding the whole message. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base.h"

struct heartbeat_scan {
    ProtobufCBinaryData host, packed_usage; /* These point into the request. */
    int32_t port, response_id;
    int32_t container_key_id, nm_key_id;
    int64_t health_checked_ms;
    /* Equal for two heartbeats that give the same health and, unless they list only changes, the same running
     * containers in any order. */
    uint64_t digest;
    /* It tells of a change, or has a form that only the full decoder can be trusted with. */
    bool has_news;
};

struct heartbeat_scan heartbeat_scan(ProtobufCBinaryData request);
