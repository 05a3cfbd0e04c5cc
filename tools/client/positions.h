/* How far each log file of a container has been read, be it from its node or from the aggregated logs. */
#pragma once

#include "common/arena.h"
#include "proto/heddle.pb-c.h"

/* What the aggregated logs have shown of the container. */
enum log_storage {
    STORED_NOTHING,
    STORED_BY_STOCK, /* Which does not say whether more will follow. */
    STORED_IN_PART,
    STORED_WHOLE,
    STORED_NEVER, /* The policy leaves it out. */
};

/* Zeroed, nothing has been read. */
struct log_positions {
    struct arena arena;
    Pb__LogPosition **files; /* Each under the name that it had first. */
    size_t count;
    enum log_storage storage;
};

uint64_t log_positions_offset(const struct log_positions *positions, uint64_t identity);
/* Cuts what has been read off the start of `chunk`, which may be all of it, and moves past the rest. */
int log_positions_advance(struct log_positions *positions, Pb__LogChunk *chunk);
