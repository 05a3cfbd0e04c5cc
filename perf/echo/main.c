/* heddle-echo: the least that a server can do with a Hadoop RPC call, as a floor for the benchmark.
 *
 * It receives each frame through io_uring, finds the call's id, and sends a successful reply as long as a
 * heartbeat's. It shares no code with the daemons, whose loop is part of what it is compared with. */
#include <arpa/inet.h>
#include <errno.h>
#include <liburing.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/base.h"

enum { BUFFERS = 256, BUFFER_BYTES = 4096, REPLY_BYTES = 48, REPLIES = 4096, SUBMISSIONS = 1024 };
/* A connection's greeting; and a frame's length, its header's length, and the first three fields of that. */
enum { GREETING_BYTES = 7, LENGTH_BYTES = 4, CALL_ID_AT = 10, HEAD_BYTES = CALL_ID_AT + 5 };
/* As an operation's user data, in place of a descriptor. */
enum { ACCEPTED = -1, SENT = -2 };

struct connection {
    uint32_t skip; /* What is left of the greeting, or of the frame. */
    bool owes_reply;
    uint8_t head_len, head[HEAD_BYTES];
};

struct server {
    uint8_t bytes[BUFFERS][BUFFER_BYTES];
    struct io_uring_buf buffers[BUFFERS]; /* Must start a page. */
    struct io_uring ring;
    /* A send does not wait, so its bytes are free again once it has been submitted. */
    uint8_t replies[REPLIES][REPLY_BYTES];
    unsigned next_reply;
    struct connection connections[]; /* By descriptor. */
};

static int require(int rc, const char *what)
{
    if (rc >= 0)
        return rc;
    fprintf(stderr, "heddle-echo: %s: %s\n", what, strerror(rc == -1 ? errno : -rc));
    exit(1);
}

static struct io_uring_sqe *next_sqe(struct server *server, int64_t user_data)
{
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(&server->ring)))
        require(io_uring_submit(&server->ring), "submit");
    io_uring_sqe_set_data64(sqe, (uint64_t)user_data);
    return sqe;
}

static void provide(struct server *server, unsigned id)
{
    struct io_uring_buf_ring *ring = (void *)server->buffers;
    io_uring_buf_ring_add(ring, server->bytes[id], BUFFER_BYTES, (unsigned short)id, BUFFERS - 1, 0);
    io_uring_buf_ring_advance(ring, 1);
}

static void receive(struct server *server, int fd)
{
    struct io_uring_sqe *sqe = next_sqe(server, fd);
    io_uring_prep_recv_multishot(sqe, fd, NULL, 0, 0);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
}

static void reply(struct server *server, int fd, const uint8_t *zigzag_id)
{
    uint64_t id = 0;
    for (int i = 0; i < 5 && (i == 0 || zigzag_id[i - 1] & 0x80); i++)
        id |= (uint64_t)(zigzag_id[i] & 0x7f) << 7 * i;
    if (id & 1) /* A negative id is the connection's context, or a ping. */
        return;
    /* The length; a header of the id in five bytes, success, and a client id as padding; an empty response.
     */
    static const uint8_t canned[REPLY_BYTES] = {
        0, 0,      0, REPLY_BYTES - 4, REPLY_BYTES - 6, 1 << 3, 0x80, 0x80, 0x80, 0x80,
        0, 2 << 3, 0, 7 << 3 | 2,      REPLY_BYTES - 16};
    uint8_t *out = memcpy(server->replies[server->next_reply++ % REPLIES], canned, REPLY_BYTES);
    for (int i = 0; i < 5; i++)
        out[6 + i] |= (uint8_t)(id >> (1 + 7 * i) & 0x7f);
    struct io_uring_sqe *sqe = next_sqe(server, SENT);
    io_uring_prep_send(sqe, fd, out, REPLY_BYTES, MSG_NOSIGNAL | MSG_DONTWAIT);
    sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
}

static void take(struct server *server, int fd, const uint8_t *bytes, size_t len)
{
    struct connection *c = &server->connections[fd];
    while (len > 0) {
        size_t used = MIN(len, c->skip ?: (size_t)(HEAD_BYTES - c->head_len));
        if (c->skip > 0) {
            c->skip -= (uint32_t)used;
        } else {
            memcpy(c->head + c->head_len, bytes, used);
            c->head_len += (uint8_t)used;
        }
        bytes += used;
        len -= used;
        if (c->head_len == HEAD_BYTES) {
            uint32_t frame_bytes;
            memcpy(&frame_bytes, c->head, LENGTH_BYTES);
            c->skip = ntohl(frame_bytes) + LENGTH_BYTES - HEAD_BYTES;
            c->head_len = 0;
            c->owes_reply = true;
        }
        if (c->skip == 0 && c->owes_reply) {
            c->owes_reply = false;
            reply(server, fd, c->head + CALL_ID_AT);
        }
    }
}

static void complete(struct server *server, const struct io_uring_cqe *cqe)
{
    int fd = (int)(int64_t)cqe->user_data;
    if (fd == SENT) /* Its peer has gone, which the receive finds too. */
        return;
    if (fd == ACCEPTED) {
        fd = require(cqe->res, "accept");
        require(cqe->flags & IORING_CQE_F_MORE ? 0 : -ECANCELED, "accept");
        server->connections[fd] = (struct connection){.skip = GREETING_BYTES};
        receive(server, fd);
        return;
    }
    if (cqe->flags & IORING_CQE_F_BUFFER) {
        unsigned id = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
        take(server, fd, server->bytes[id], (size_t)MAX(cqe->res, 0));
        provide(server, id);
    }
    if (cqe->flags & IORING_CQE_F_MORE)
        return;
    if (cqe->res > 0 || cqe->res == -ENOBUFS)
        receive(server, fd);
    else
        close(fd);
}

static struct server *server_new(void)
{
    struct rlimit files;
    require(getrlimit(RLIMIT_NOFILE, &files), "read the descriptor limit");
    files.rlim_cur = MIN(files.rlim_max, 1 << 20);
    require(setrlimit(RLIMIT_NOFILE, &files), "raise the descriptor limit");
    struct server *server = mmap(NULL, sizeof(*server) + files.rlim_cur * sizeof(struct connection),
                                 PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(server == MAP_FAILED ? -1 : 0, "allocate");
    require(io_uring_queue_init(SUBMISSIONS, &server->ring,
                                IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                                    IORING_SETUP_SUBMIT_ALL),
            "set up io_uring");
    struct io_uring_buf_reg buffers = {.ring_addr = (uintptr_t)server->buffers, .ring_entries = BUFFERS};
    require(io_uring_register_buf_ring(&server->ring, &buffers, 0), "register buffers");
    for (unsigned id = 0; id < BUFFERS; id++)
        provide(server, id);

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t len = sizeof(address);
    int fd = require(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
    require(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "set TCP_NODELAY");
    require(bind(fd, (struct sockaddr *)&address, len), "bind");
    require(listen(fd, SOMAXCONN), "listen");
    require(getsockname(fd, (struct sockaddr *)&address, &len), "read the port");
    io_uring_prep_multishot_accept(next_sqe(server, ACCEPTED), fd, NULL, NULL, SOCK_CLOEXEC);
    printf("127.0.0.1:%d\n", ntohs(address.sin_port));
    require(fflush(stdout), "write the address");
    return server;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    long pause_ms = argc == 2 ? strtol(argv[1], &end, 10) : -1;
    if (pause_ms < 0 || pause_ms > 1000 || end == argv[1] || *end) {
        fputs("Usage: heddle-echo MS\n"
              "Answers heddle-load --echo on a free loopback port, which it prints. It takes calls in "
              "batches,\n"
              "MS milliseconds apart, or with 0 as they come.\n",
              stderr);
        return 2;
    }
    for (struct server *server = server_new();;) {
        int rc = pause_ms ? io_uring_submit_and_get_events(&server->ring)
                          : io_uring_submit_and_wait(&server->ring, 1);
        require(rc == -EINTR || rc == -EBUSY ? 0 : rc, "wait");
        unsigned count = 0;
        for (struct io_uring_cqe *cqe;
             io_uring_cq_ready(&server->ring) > 0 && io_uring_peek_cqe(&server->ring, &cqe) == 0; count++) {
            complete(server, cqe);
            io_uring_cqe_seen(&server->ring, cqe);
        }
        if (count == 0 && pause_ms)
            usleep((useconds_t)pause_ms * 1000);
    }
}
