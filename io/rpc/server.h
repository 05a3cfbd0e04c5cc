/* What the files of the RPC server share.
 *
 *   PREAMBLE --> NEGOTIATE --> INITIATE --> CONTEXT --> CALLS
 *       |            |  no tokens here        ^
 *       +------------+------------------------+
 *          no SASL
 */
#pragma once

#include "io/listener.h"
#include "io/rpc/digest.h"
#include "io/rpc/frame.h"
#include "io/rpc_server.h"
#include "io/stream.h"

#define RPC_DETAIL(name) PB__RPC_RESPONSE_HEADER__RPC_ERROR_CODE__##name

enum { DEFAULT_MAX_FRAME_BYTES = 128 << 20 };

/* What the peer must send next. */
enum phase { PHASE_PREAMBLE, PHASE_NEGOTIATE, PHASE_INITIATE, PHASE_CONTEXT, PHASE_CALLS };

struct rpc_server {
    struct loop *loop;
    struct rpc_server_options options;
    struct listener *listener;
    int peer_lookup_fd;
    struct list connections, calls, spare_calls;
    size_t spare_call_count;
    int64_t next_warning_ms;
};

struct handshake {
    struct connection *connection;
    struct loop_timer timer;
    struct digest_hex nonce;
};

/* Lives until its stream has closed and its calls have been answered. */
struct connection {
    struct rpc_server *server;
    struct stream *stream; /* NULL once closed. */
    enum phase phase;
    uint32_t call_count;
    size_t call_bytes;
    bool reading, paused, peer_has_ended;
    const struct rpc_protocol *last_protocol;
    const struct rpc_method *last_method;
    char *user;
    ProtobufCBinaryData token;
    struct list link;
    struct list backlog;         /* Pieces that follow what the stream has. */
    struct handshake *handshake; /* NULL once that is over. */
};

/* Sends a fatal reply and closes the connection. `tag` may be NULL. */
void connection_refuse(struct connection *connection, const struct call_tag *tag,
                       Pb__RpcResponseHeader__RpcErrorCode detail, const char *exception_class,
                       const char *format, ...) PRINTF_LIKE(5, 6);
void connection_end_handshake(struct connection *connection);
/* Closes the connection once what it has queued is sent. */
void connection_finish(struct connection *connection);
/* After a call has ended: resumes, closes or frees the connection, if that was waiting. */
void connection_review(struct connection *connection);

#define CONNECTION_MALFORMED(connection, tag, ...)                                                           \
    connection_refuse(connection, tag, RPC_DETAIL(FATAL_INVALID_RPC_HEADER),                                 \
                      exception_class(EXCEPTION_YARN), __VA_ARGS__)
#define CONNECTION_UNAUTHORIZED(connection, tag, exception, ...)                                             \
    connection_refuse(connection, tag, RPC_DETAIL(FATAL_UNAUTHORIZED), exception_class(exception),           \
                      __VA_ARGS__)

/* Refuses the connection if it is from a user who may not connect. */
void admit_peer(struct connection *connection);
void admit_preamble(struct connection *connection, const uint8_t preamble[RPC_PREAMBLE_BYTES]);
/* A frame with a negative call id. */
void admit_step(struct connection *connection, const struct call_tag *tag, struct cursor *content);

void call_start(struct connection *connection, const struct call_tag *tag, struct cursor *content);
void calls_free(struct rpc_server *server);

/* Adds a piece of `len` bytes for the caller to fill in. NULL without memory. */
uint8_t *pieces_extend(struct list *pieces, size_t len);
void pieces_move(struct list *to, struct list *from);
void pieces_send_some(struct list *pieces, struct stream *stream);
void pieces_free(struct list *pieces);
