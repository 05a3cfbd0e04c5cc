/* The server's connections: their life, their framing and their back-pressure. */
#include "io/rpc/server.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>

#include "common/log.h"
#include "io/peer.h"

enum { HANDSHAKE_FRAME_BYTES = 32 * 1024, DEFAULT_HANDSHAKE_MS = 60000, WARN_EVERY_MS = 1000 };
/* A connection that has reached one of these is not read. */
enum { MAX_CALLS = 256, MAX_CALL_BYTES = 16 << 20, MAX_UNSENT_BYTES = 1 << 20 };

void connection_end_handshake(struct connection *connection)
{
    if (connection->handshake)
        loop_timer_cancel(connection->server->loop, &connection->handshake->timer);
    free(connection->handshake);
    connection->handshake = NULL;
}

static void connection_free(struct connection *connection)
{
    connection_end_handshake(connection);
    list_remove(&connection->link);
    free(connection->user);
    free(connection->token.data);
    free(connection);
}

static void detach_stream(struct connection *connection, void (*dispose)(struct stream *stream))
{
    connection_end_handshake(connection);
    pieces_free(&connection->backlog);
    dispose(connection->stream);
    connection->stream = NULL;
}

void connection_finish(struct connection *connection)
{
    detach_stream(connection, stream_finish);
}

void connection_refuse(struct connection *connection, const struct call_tag *tag,
                       Pb__RpcResponseHeader__RpcErrorCode detail, const char *exception_class,
                       const char *format, ...)
{
    static const struct call_tag no_tag = {.id = CALL_ID_NONE, .retry_count = RETRY_COUNT_NONE};
    char text[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    text_make_valid((uint8_t *)text, strlen(text));

    struct rpc_server *server = connection->server;
    bool warn = loop_now_ms(server->loop) >= server->next_warning_ms;
    if (warn)
        server->next_warning_ms = loop_now_ms(server->loop) + WARN_EVERY_MS;
    LOG_AT(warn ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "closing the connection from %s: %s",
           peer_text(stream_fd(connection->stream)).text, text);

    struct reply_header failure = {.status = PB__RPC_RESPONSE_HEADER__RPC_STATUS__FATAL,
                                   .detail = detail,
                                   .exception_class = text_bytes(exception_class),
                                   .text = text_bytes(text)};
    struct frame frame;
    frame_for_failure(&frame, tag ? tag : &no_tag, &failure);
    frame_write(&frame, stream_extend(connection->stream, frame.len));
    connection_finish(connection);
}

/* Pauses or resumes the stream, and says whether it may be read. */
static bool regulate(struct connection *connection)
{
    bool unread =
        stream_unsent_bytes(connection->stream) >= MAX_UNSENT_BYTES || !list_empty(&connection->backlog);
    bool full = unread || connection->call_count >= MAX_CALLS || connection->call_bytes >= MAX_CALL_BYTES;
    if (unread)
        stream_await_drain(connection->stream);
    if (full != connection->paused)
        (full ? stream_pause : stream_resume)(connection->stream);
    connection->paused = full;
    return !full;
}

void connection_review(struct connection *connection)
{
    if (connection->reading)
        return;
    if (connection->stream && connection->peer_has_ended && connection->call_count == 0 &&
        list_empty(&connection->backlog))
        connection_finish(connection);
    if (connection->stream)
        regulate(connection);
    else if (connection->call_count == 0)
        connection_free(connection);
}

/* False if more bytes are needed. */
static bool read_next(struct connection *connection, struct cursor *in)
{
    if (connection->phase == PHASE_PREAMBLE) {
        if (cursor_left(in) < RPC_PREAMBLE_BYTES)
            return false;
        admit_preamble(connection, cursor_bytes(in, RPC_PREAMBLE_BYTES).data);
        return true;
    }
    bool admitted = connection->phase == PHASE_CALLS;
    size_t max_bytes = admitted ? connection->server->options.limits.max_frame_bytes : HANDSHAKE_FRAME_BYTES;
    struct cursor content;
    struct call_tag tag;
    int rc = frame_next(in, max_bytes, &content);
    if (rc == -EAGAIN)
        return false;
    if (rc < 0)
        CONNECTION_MALFORMED(connection, NULL, "the frame is longer than the %zu bytes that %s allows",
                             max_bytes, admitted ? "ipc.maximum.data.length" : "the handshake");
    else if (!frame_read_request_header(&content, &tag))
        CONNECTION_MALFORMED(connection, &tag,
                             "the RPC header is malformed, or is not that of a protobuf call");
    else if (tag.id < 0)
        admit_step(connection, &tag, &content);
    else if (!admitted)
        CONNECTION_MALFORMED(connection, &tag, "a call came before the connection's context");
    else
        call_start(connection, &tag, &content);
    return true;
}

static size_t on_data(void *context, const uint8_t *bytes, size_t len)
{
    struct connection *connection = context;
    struct cursor in = {bytes, bytes + len, false};
    connection->reading = true;
    while (connection->stream && cursor_left(&in) > 0 && regulate(connection) && read_next(connection, &in))
        continue;
    connection->reading = false;
    connection_review(connection);
    return len - cursor_left(&in);
}

static void on_end(void *context, int status)
{
    struct connection *connection = context;
    connection->peer_has_ended = true;
    if (status < 0)
        detach_stream(connection, stream_close);
    connection_review(connection);
}

static void on_drained(void *context)
{
    struct connection *connection = context;
    pieces_send_some(&connection->backlog, connection->stream);
    connection_review(connection);
}

/* There is no reply: a client that was merely slow should connect again, not give up. */
static void on_handshake_overdue(struct loop_timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct handshake, timer)->connection;
    log_debug("closing the connection from %s: its handshake took too long",
              peer_text(stream_fd(connection->stream)).text);
    on_end(connection, -ETIMEDOUT);
}

static void on_accept(void *context, int fd)
{
    static const struct stream_handler handler = {on_data, on_end, on_drained};
    struct rpc_server *server = context;
    struct connection *connection = malloc(sizeof(*connection));
    struct handshake *handshake = connection ? malloc(sizeof(*handshake)) : NULL;
    if (!handshake) {
        free(connection);
        close(fd);
        return;
    }
    *connection = (struct connection){.server = server, .handshake = handshake};
    *handshake = (struct handshake){.connection = connection, .timer.on_due = on_handshake_overdue};
    list_append(&server->connections, &connection->link);
    if ((connection->stream = stream_new(server->loop, fd, &handler, connection))) {
        loop_timer_start(server->loop, &handshake->timer, server->options.limits.handshake_ms);
        admit_peer(connection);
    }
    connection_review(connection);
}

int rpc_listen(struct endpoint *endpoint, struct error *err)
{
    return listener_open(endpoint, err);
}

int rpc_server_new(struct loop *loop, int listen_fd, const struct rpc_server_options *options,
                   struct rpc_server **server, struct error *err)
{
    struct rpc_server *made = malloc(sizeof(*made));
    if (!made)
        return error_sys(err, -ENOMEM, "create an RPC server");
    *made = (struct rpc_server){.loop = loop, .options = *options, .peer_lookup_fd = -1};
    struct rpc_limits *limits = &made->options.limits;
    if (limits->max_frame_bytes == 0)
        limits->max_frame_bytes = DEFAULT_MAX_FRAME_BYTES;
    if (limits->handshake_ms == 0)
        limits->handshake_ms = DEFAULT_HANDSHAKE_MS;

    static atomic_flag announced = ATOMIC_FLAG_INIT;
    if (limits->local_user_only && (made->peer_lookup_fd = peer_lookup_open()) < 0 &&
        !atomic_flag_test_and_set(&announced))
        log_warn("looking up each connection's user in /proc/net, which is slow, because tcp_diag is "
                 "unavailable: %s",
                 strerror(-made->peer_lookup_fd));

    int rc = listener_new(loop, listen_fd, on_accept, made, &made->listener, err);
    if (rc < 0) {
        rpc_server_free(made);
        return rc;
    }
    *server = made;
    return 0;
}

void rpc_server_free(struct rpc_server *server)
{
    if (!server)
        return;
    listener_free(server->listener);
    calls_free(server);
    LIST_EACH(connection, &server->connections, struct connection, link) {
        detach_stream(connection, stream_close);
        connection_free(connection);
    }
    cleanup_close(&server->peer_lookup_fd);
    free(server);
}
