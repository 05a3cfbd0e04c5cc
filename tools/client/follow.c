/* A stream is idle or in one poll. Idle streams of a node leave together at the end of the loop's turn. */
#include "tools/client/follow.h"

#include <string.h>

#include "common/clock.h"
#include "common/table.h"
#include "proto/convert.h"
#include "tools/cli/text.h"
#include "tools/client/queries.h"

enum {
    POLLS_MAX = 8,
    POLL_STREAMS_MAX = 256,
    WAIT_MS = 1000,
    LAST_POLL_WAIT_MS = 20, /* New streams queue behind the last free poll, so it comes back soon. */
    RETRY_MAX_MS = 250,
    GIVE_UP_TRIES = 3,
    COMPLAIN_AFTER_TRIES = 12,
};

struct follower {
    const struct session *session;
    struct table nodes;
    follower_silence_fn *on_silence;
    void *context;
};

struct poll {
    struct followed_node *node;
    struct list streams; /* Empty while the poll is free. */
};

struct followed_node {
    struct endpoint address;
    const struct follower *follower;
    struct loop *loop;
    struct rpc_client *client;
    struct list idle, resting; /* Resting streams become idle at the timer. */
    struct poll polls[POLLS_MAX];
    struct loop_task send;
    struct loop_timer rest;
    int failures; /* In a row. */
};

int log_positions_advance(struct log_positions *positions, const Pb__LogChunk *chunk)
{
    if (!chunk->file)
        return -EPROTO;
    size_t i = 0;
    while (i < positions->count && strcmp(positions->files[i]->file, chunk->file) != 0)
        i++;
    if (i == positions->count) {
        Pb__LogPosition **files = ARENA_ARRAY(&positions->arena, Pb__LogPosition *, i + 1);
        Pb__LogPosition *added = wire_new(&pb__log_position__descriptor, &positions->arena);
        if (!files || !added || !(added->file = arena_strdup(&positions->arena, chunk->file)))
            return -ENOMEM;
        for (size_t old = 0; old < i; old++)
            files[old] = positions->files[old];
        files[positions->count++] = added;
        positions->files = files;
    }
    if (chunk->offset != positions->files[i]->offset)
        return -EPROTO;
    PB_SET(positions->files[i], offset, chunk->offset + chunk->data.len);
    return 0;
}

static void end_stream(struct log_stream *stream, enum stream_end end, const char *problem)
{
    arena_fini(&stream->positions.arena);
    stream->on_end(stream, end, problem);
}

/* Nothing new came. Ends the stream if its patience is over, and otherwise lets it try again. */
static void try_later(struct followed_node *node, struct log_stream *stream, bool at_once,
                      const char *problem)
{
    int64_t now_ms = clock_monotonic_ms();
    if (!stream->patience_ms || stream->fruitless_tries++ == 0)
        stream->fruitless_since_ms = now_ms;
    if (stream->fruitless_tries >= GIVE_UP_TRIES &&
        now_ms - stream->fruitless_since_ms >= stream->patience_ms)
        end_stream(stream, STREAM_BROKEN, problem);
    else
        list_append(at_once ? &node->idle : &node->resting, &stream->link);
}

static void take_logs(struct followed_node *node, struct log_stream *stream, const Pb__ContainerLogs *logs)
{
    for (size_t i = 0; i < logs->n_chunks; i++) {
        int rc = log_positions_advance(&stream->positions, logs->chunks[i]);
        if (rc < 0) {
            end_stream(stream, STREAM_BROKEN, strerror(-rc));
            return;
        }
        stream->on_data(stream, logs->chunks[i]->file, logs->chunks[i]->data);
    }
    if (logs->complete) {
        end_stream(stream, STREAM_COMPLETE, NULL);
    } else if (logs->n_chunks > 0 || logs->more) {
        stream->fruitless_tries = 0;
        list_append(&node->idle, &stream->link);
    } else {
        try_later(node, stream, !logs->unknown,
                  logs->unknown ? "the node has no logs of it" : "the node says that it still runs");
    }
}

static void on_reply(void *context, const struct rpc_result *result)
{
    struct poll *poll = context;
    struct followed_node *node = poll->node;
    const Pb__ReadLogsResponse *response = (const void *)result->response;
    bool refused = result->status == -EREMOTE && result->exception != EXCEPTION_NM_NOT_READY &&
                   result->exception != EXCEPTION_RETRIABLE;
    const char *problem = response ? "the node left it out of its reply" : text_or_empty(result->message);

    size_t i = 0;
    for (struct log_stream *stream; (stream = LIST_POP_ITEM(&poll->streams, struct log_stream, link)); i++) {
        if (response && i < response->n_containers)
            take_logs(node, stream, response->containers[i]);
        else if (refused)
            end_stream(stream, STREAM_UNSUPPORTED, problem);
        else
            try_later(node, stream, false, problem);
    }
    node->failures = list_empty(&node->resting) ? 0 : node->failures + 1;
    if (node->failures == COMPLAIN_AFTER_TRIES && !response)
        node->follower->on_silence(node->follower->context, &node->address, problem);
    if (node->failures && !deadline_is_set(&node->rest.deadline))
        loop_timer_start(node->loop, &node->rest, MIN(1 << MIN(node->failures - 1, 16), RETRY_MAX_MS));
    loop_defer(node->loop, &node->send);
}

static void send_poll(struct followed_node *node, struct poll *poll, uint32_t wait_ms)
{
    struct wire_container_id ids[POLL_STREAMS_MAX];
    Pb__LogCursor cursors[POLL_STREAMS_MAX], *pointers[POLL_STREAMS_MAX];
    Pb__ReadLogsRequest request = PB__READ_LOGS_REQUEST__INIT;
    request.cursors = pointers;
    PB_SET(&request, wait_ms, wait_ms);
    for (size_t i = 0; i < POLL_STREAMS_MAX && !list_empty(&node->idle); i++) {
        struct log_stream *stream = CONTAINER_OF(list_pop(&node->idle), struct log_stream, link);
        list_append(&poll->streams, &stream->link);
        pb__log_cursor__init(&cursors[i]);
        cursors[i].container_id = wire_container_id(&ids[i], stream->container);
        cursors[i].positions = stream->positions.files;
        cursors[i].n_positions = stream->positions.count;
        pointers[request.n_cursors++] = &cursors[i];
    }
    int rc = rpc_client_call(node->client, "readLogs", &request.base, &pb__read_logs_response__descriptor,
                             on_reply, poll);
    if (rc < 0)
        on_reply(poll, &(struct rpc_result){.status = rc, .message = strerror(-rc)});
}

static void send_idle(struct loop_task *task)
{
    struct followed_node *node = CONTAINER_OF(task, struct followed_node, send);
    for (size_t i = 0; i < POLLS_MAX && !list_empty(&node->idle); i++)
        if (list_empty(&node->polls[i].streams))
            send_poll(node, &node->polls[i], i + 1 < POLLS_MAX ? WAIT_MS : LAST_POLL_WAIT_MS);
}

static void on_rested(struct loop_timer *timer)
{
    struct followed_node *node = CONTAINER_OF(timer, struct followed_node, rest);
    for (struct list *link; (link = list_pop(&node->resting));)
        list_append(&node->idle, link);
    loop_defer(node->loop, &node->send);
}

static bool has_address(const void *node, const void *address)
{
    return node_equal(&((const struct followed_node *)node)->address, address);
}

static struct followed_node *node_get(struct follower *follower, const struct endpoint *address)
{
    struct followed_node *node = table_find(&follower->nodes, node_hash(address), has_address, address);
    if (node || !(node = malloc(sizeof(*node))))
        return node;
    *node = (struct followed_node){
        .address = *address,
        .follower = follower,
        .loop = follower->session->loop,
        .client = session_node_client(follower->session, address),
        .send.run = send_idle,
        .rest.on_due = on_rested,
    };
    for (size_t i = 0; i < POLLS_MAX; i++)
        node->polls[i].node = node;
    if (node->client && table_add(&follower->nodes, node_hash(address), node) == 0)
        return node;
    rpc_client_free(node->client);
    free(node);
    return NULL;
}

int follower_add(struct follower *follower, struct log_stream *stream)
{
    struct followed_node *node = node_get(follower, &stream->node);
    if (!node)
        return -ENOMEM;
    list_append(&node->idle, &stream->link);
    loop_defer(node->loop, &node->send);
    return 0;
}

struct follower *follower_new(const struct session *session, follower_silence_fn *on_silence, void *context)
{
    struct follower *follower = calloc(1, sizeof(*follower));
    if (follower)
        *follower = (struct follower){.session = session, .on_silence = on_silence, .context = context};
    return follower;
}

static void forget(struct list *streams)
{
    for (struct log_stream *stream; (stream = LIST_POP_ITEM(streams, struct log_stream, link));)
        arena_fini(&stream->positions.arena);
}

void follower_free(struct follower *follower)
{
    if (!follower)
        return;
    TABLE_EACH(node, &follower->nodes, struct followed_node) {
        rpc_client_free(node->client);
        loop_task_cancel(&node->send);
        loop_timer_cancel(node->loop, &node->rest);
        forget(&node->idle);
        forget(&node->resting);
        for (size_t i = 0; i < POLLS_MAX; i++)
            forget(&node->polls[i].streams);
        free(node);
    }
    table_fini(&follower->nodes);
    free(follower);
}
