/* Decodes a heartbeat that holds news. Most of a stock one lists containers that just go on running, so those
 * are read by hand, and only the rest goes through protobuf-c. */
#pragma once

#include "common/arena.h"
#include "common/ids.h"
#include "proto/tracker.pb-c.h"

/* A container whose status says only that it has not ended. */
struct sighting {
    struct container_id id;
    ProtobufCBinaryData size; /* An encoded Resource; its data is NULL if there was none. */
};

struct sightings {
    struct sighting *items;
    size_t count;
};

/* The request without the statuses that are in *sightings; all is in `arena`. NULL if it is malformed, or
 * without memory. */
Pb__NodeHeartbeatRequest *heartbeat_decode(ProtobufCBinaryData bytes, struct sightings *sightings,
                                           struct arena *arena);
