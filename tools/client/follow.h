/* Follows the logs of many containers as they grow, with a few long polls to each node. */
#pragma once

#include "proto/heddle.pb-c.h"
#include "tools/client/session.h"

/* How far each log file of a container has been read. Zeroed, nothing has. */
struct log_positions {
    struct arena arena;
    Pb__LogPosition **files;
    size_t count;
};

/* Moves past `chunk`. -EPROTO unless it continues its file. */
int log_positions_advance(struct log_positions *positions, const Pb__LogChunk *chunk);

enum stream_end {
    STREAM_COMPLETE,
    STREAM_BROKEN,      /* The node is out of reach, or lacks the logs. */
    STREAM_UNSUPPORTED, /* The node refuses, as stock YARN's does. */
};

/* Embedded in its owner, zeroed but for the first four fields. */
struct log_stream {
    struct container_id container;
    struct endpoint node;
    void (*on_data)(struct log_stream *stream, const char *file, ProtobufCBinaryData data);
    /* The last call, which may free the stream. `problem` is NULL if it is complete. */
    void (*on_end)(struct log_stream *stream, enum stream_end end, const char *problem);

    /* The owner sets this once the container has ended: how long to go on without a new byte. Until then the
     * stream waits for its node and its container without limit. */
    int64_t patience_ms;

    struct log_positions positions;
    int fruitless_tries;
    int64_t fruitless_since_ms;
    struct list link;
};

struct follower;

typedef void follower_silence_fn(void *context, const struct endpoint *node, const char *problem);

/* `on_silence` hears of a node that has stopped answering. NULL without memory. */
struct follower *follower_new(const struct session *session, follower_silence_fn *on_silence, void *context);
/* Forgets the streams without calling back, so free them afterwards. Accepts NULL. */
void follower_free(struct follower *follower);
/* Fails only with -ENOMEM. */
int follower_add(struct follower *follower, struct log_stream *stream);
