/* The io_uring backend, for Linux 6.1 and later. One io_uring_enter submits a turn's sends and waits for the
 * next turn's input. Accepts and receives are multishot, and all receives share one small ring of buffers,
 * each of which goes back as soon as its callback returns. */
#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>

#include "common/log.h"
#include "io/loop/internal.h"

enum { SUBMISSIONS = 256, COMPLETIONS = 4096 };
/* The kernel takes the buffers in rotation, so all of them become resident. */
enum { BUFFER_COUNT = 128, BUFFER_BYTES = 4096, BUFFER_GROUP = 0 };
enum { UNHURRIED_WAIT_NS = 10 * 1000 * 1000 };

/* An operation's user data is its channel's address plus one of these. */
enum operation { OP_CANCEL, OP_WAKE, OP_INPUT, OP_SEND, OP_UNHURRIED_SEND, OP_ROOM, OP_MASK = 7 };

struct buffers {
    uint8_t bytes[BUFFER_COUNT][BUFFER_BYTES];
    struct io_uring_buf ring[BUFFER_COUNT]; /* Must start a page. */
};

struct uring {
    struct io_uring ring;
    bool ring_is_open;
    struct buffers *buffers;
    struct list starved; /* Streams whose receive ended for want of a buffer, oldest first. */
    unsigned unhurried_sends;
};

static uint64_t tag(const struct channel *channel, enum operation operation)
{
    return (uintptr_t)channel | operation;
}

/* Any other failure means a bug, such as a call from the wrong thread. */
static void check_enter(int rc)
{
    if (rc >= 0 || rc == -ETIME || rc == -EINTR || rc == -EBUSY)
        return;
    if (rc != -EAGAIN && rc != -ENOMEM) {
        log_error("io_uring_enter: %s", strerror(-rc));
        abort();
    }
    usleep(1000);
}

static struct io_uring_sqe *next_sqe(struct uring *uring, uint64_t user_data)
{
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(&uring->ring)))
        check_enter(io_uring_submit(&uring->ring));
    io_uring_sqe_set_data64(sqe, user_data);
    return sqe;
}

static void provide_buffer(struct uring *uring, unsigned id)
{
    struct io_uring_buf_ring *ring = (void *)uring->buffers->ring;
    io_uring_buf_ring_add(ring, uring->buffers->bytes[id], BUFFER_BYTES, (unsigned short)id, BUFFER_COUNT - 1,
                          0);
    io_uring_buf_ring_advance(ring, 1);
}

static void prepare_receive(struct io_uring_sqe *sqe, int fd)
{
    io_uring_prep_recv_multishot(sqe, fd, NULL, 0, 0);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = BUFFER_GROUP;
}

static void watch_wakes(struct loop *loop)
{
    io_uring_prep_poll_multishot(next_sqe(loop->backend_state, OP_WAKE), loop->wake_fd, POLLIN);
}

/* Receives a byte and an end of file, since a sandbox may allow the set-up and forbid the use. */
static int probe(struct uring *uring)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    AUTO_CLOSE int reader = pair[0];
    AUTO_CLOSE int writer = pair[1];
    if (write(writer, "x", 1) < 0 || shutdown(writer, SHUT_WR) < 0)
        return -errno;
    prepare_receive(next_sqe(uring, OP_CANCEL), reader);
    int rc = io_uring_submit(&uring->ring);
    for (int expected = 1; rc >= 0 && expected >= 0; expected--) {
        struct io_uring_cqe *cqe;
        struct __kernel_timespec patience = {.tv_sec = 5};
        while ((rc = io_uring_wait_cqe_timeout(&uring->ring, &cqe, &patience)) == -EINTR)
            continue;
        if (rc < 0)
            break;
        if (cqe->res != expected || !(cqe->flags & IORING_CQE_F_MORE) != !expected)
            rc = cqe->res < 0 ? cqe->res : -EOPNOTSUPP;
        if (cqe->flags & IORING_CQE_F_BUFFER)
            provide_buffer(uring, cqe->flags >> IORING_CQE_BUFFER_SHIFT);
        io_uring_cqe_seen(&uring->ring, cqe);
    }
    return MIN(rc, 0);
}

static int uring_init(struct loop *loop, struct error *err)
{
    struct uring *uring = loop->backend_state = calloc(1, sizeof(*uring));
    if (!uring)
        return error_sys(err, -ENOMEM, "set up io_uring");
    struct io_uring_params params = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_SUBMIT_ALL |
                 IORING_SETUP_CQSIZE,
        .cq_entries = COMPLETIONS,
    };
    int rc = io_uring_queue_init_params(SUBMISSIONS, &uring->ring, &params);
    if (rc < 0)
        return error_sys(err, rc, "set up io_uring%s", rc == -EINVAL ? ", which needs Linux 6.1" : "");
    uring->ring_is_open = true;

    void *buffers =
        mmap(NULL, sizeof(struct buffers), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffers == MAP_FAILED)
        return error_sys(err, -errno, "allocate io_uring's buffers");
    uring->buffers = buffers;
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)uring->buffers->ring, .ring_entries = BUFFER_COUNT, .bgid = BUFFER_GROUP};
    if ((rc = io_uring_register_buf_ring(&uring->ring, &registration, 0)) < 0)
        return error_sys(err, rc, "register io_uring's buffers");
    for (unsigned id = 0; id < BUFFER_COUNT; id++)
        provide_buffer(uring, id);

    if ((rc = probe(uring)) < 0)
        return error_sys(err, rc, "receive through io_uring");
    watch_wakes(loop);
    return 0;
}

static void uring_fini(struct loop *loop)
{
    struct uring *uring = loop->backend_state;
    if (uring && uring->ring_is_open)
        io_uring_queue_exit(&uring->ring);
    if (uring && uring->buffers)
        munmap(uring->buffers, sizeof(struct buffers));
    free(uring);
}

static void start_input(struct uring *uring, struct channel *channel)
{
    struct io_uring_sqe *sqe = next_sqe(uring, tag(channel, OP_INPUT));
    if (channel->type->input == INPUT_BYTES)
        prepare_receive(sqe, channel->fd);
    else if (channel->type->input == INPUT_CONNECTIONS)
        io_uring_prep_multishot_accept(sqe, channel->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    else /* One shot at a time, which makes a watch level-triggered. */
        io_uring_prep_poll_add(sqe, channel->fd, POLLIN);
    channel->receiving = true;
}

static void cancel(struct uring *uring, const struct channel *channel, enum operation operation)
{
    io_uring_prep_cancel64(next_sqe(uring, OP_CANCEL), tag(channel, operation), 0);
}

static int uring_update(struct channel *channel)
{
    struct uring *uring = channel->loop->backend_state;
    if (channel->wants_input) {
        if (!channel->receiving && !list_linked(&channel->starved))
            start_input(uring, channel);
        return 0;
    }
    list_remove(&channel->starved);
    if (channel->receiving && !channel->input_cancelled) {
        cancel(uring, channel, OP_INPUT);
        channel->input_cancelled = true;
    }
    if (channel->closed && channel->sending)
        cancel(uring, channel, channel->awaits_room ? OP_ROOM : OP_SEND);
    return 0;
}

/* An unhurried send cannot wait for room, so it completes during its submission. That lets uring_wait sleep
 * through its completion. */
static void uring_send(struct channel *channel, const uint8_t *bytes, size_t len, bool unhurried)
{
    struct uring *uring = channel->loop->backend_state;
    struct io_uring_sqe *sqe = next_sqe(uring, tag(channel, unhurried ? OP_UNHURRIED_SEND : OP_SEND));
    io_uring_prep_send(sqe, channel->fd, bytes, len, MSG_NOSIGNAL | (unhurried ? MSG_DONTWAIT : 0));
    uring->unhurried_sends += unhurried;
    channel->sending = true;
}

static void uring_await_room(struct channel *channel)
{
    io_uring_prep_poll_add(next_sqe(channel->loop->backend_state, tag(channel, OP_ROOM)), channel->fd,
                           POLLOUT);
    channel->sending = channel->awaits_room = true;
}

static bool input_has_ended(struct uring *uring, const struct channel *channel)
{
    unsigned head;
    struct io_uring_cqe *cqe;
    io_uring_for_each_cqe(&uring->ring, head, cqe)
    {
        if (cqe->user_data == tag(channel, OP_INPUT) && !(cqe->flags & IORING_CQE_F_MORE))
            return true;
    }
    return !channel->receiving;
}

/* Runs the kernel's deferred work, which goes in small batches, but leaves the completions for the turn. */
static void uring_let_go(struct channel *channel)
{
    struct uring *uring = channel->loop->backend_state;
    for (int i = 0; i < COMPLETIONS && !input_has_ended(uring, channel); i++)
        check_enter(io_uring_submit_and_get_events(&uring->ring));
}

/* Restarts no more receives than there are buffers, or most would starve again, turn after turn. */
static void feed_starved(struct uring *uring)
{
    struct channel *channel;
    for (int i = 0; i < BUFFER_COUNT && (channel = LIST_POP_ITEM(&uring->starved, struct channel, starved));
         i++)
        start_input(uring, channel);
}

static void uring_wait(struct loop *loop, int64_t timeout_ns)
{
    struct uring *uring = loop->backend_state;
    feed_starved(uring);
    /* If an unhurried send falls short, only the timeout gets the rest of it sent. */
    if (uring->unhurried_sends > 0 && (timeout_ns < 0 || timeout_ns > UNHURRIED_WAIT_NS))
        timeout_ns = UNHURRIED_WAIT_NS;

    if (timeout_ns == 0 || !list_empty(&uring->starved)) {
        check_enter(io_uring_submit_and_get_events(&uring->ring));
    } else if (timeout_ns < 0) {
        check_enter(io_uring_submit_and_wait(&uring->ring, 1));
    } else {
        struct io_uring_cqe *first;
        struct __kernel_timespec timeout = {timeout_ns / 1000000000, timeout_ns % 1000000000};
        unsigned wanted = MIN(uring->unhurried_sends + 1, COMPLETIONS);
        check_enter(io_uring_submit_and_wait_timeout(&uring->ring, &first, wanted, &timeout, NULL));
    }
}

static void on_input(struct uring *uring, struct channel *channel, int result, unsigned flags)
{
    bool has_buffer = flags & IORING_CQE_F_BUFFER;
    unsigned buffer = flags >> IORING_CQE_BUFFER_SHIFT;
    if (!(flags & IORING_CQE_F_MORE)) {
        channel->receiving = channel->input_cancelled = false;
        channel_touch(channel);
    }
    if (channel->closed) {
        if (channel->type->input == INPUT_CONNECTIONS)
            cleanup_close(&result);
    } else if (result == -ENOBUFS && channel->type->input == INPUT_BYTES) {
        list_append(&uring->starved, &channel->starved);
    } else if (result != -ECANCELED && result != -EAGAIN) {
        channel->type->on_input(channel, result, has_buffer ? uring->buffers->bytes[buffer] : NULL);
    }
    if (has_buffer)
        provide_buffer(uring, buffer);
}

static void on_completion(struct loop *loop, uint64_t user_data, int result, unsigned flags)
{
    struct uring *uring = loop->backend_state;
    enum operation operation = (enum operation)(user_data & OP_MASK);
    struct channel *channel = (struct channel *)(uintptr_t)(user_data - operation);
    if (operation == OP_INPUT) {
        on_input(uring, channel, result, flags);
    } else if (operation == OP_SEND || operation == OP_UNHURRIED_SEND || operation == OP_ROOM) {
        uring->unhurried_sends -= operation == OP_UNHURRIED_SEND;
        channel->sending = channel->awaits_room = false;
        if (channel->closed)
            channel_touch(channel);
        else
            channel->type->on_sent(channel, operation == OP_ROOM && result >= 0 ? -EAGAIN : result);
    } else if (operation == OP_WAKE && !(flags & IORING_CQE_F_MORE)) {
        watch_wakes(loop);
    }
}

static void uring_dispatch(struct loop *loop)
{
    struct io_uring *ring = &((struct uring *)loop->backend_state)->ring;
    struct io_uring_cqe *cqe;
    for (unsigned left = io_uring_cq_ready(ring); left > 0 && io_uring_peek_cqe(ring, &cqe) == 0; left--) {
        uint64_t user_data = cqe->user_data;
        int result = cqe->res;
        unsigned flags = cqe->flags;
        io_uring_cqe_seen(ring, cqe);
        on_completion(loop, user_data, result, flags);
    }
}

static void uring_submit(struct loop *loop)
{
    struct uring *uring = loop->backend_state;
    if (io_uring_sq_ready(&uring->ring) > 0)
        check_enter(io_uring_submit(&uring->ring));
}

const struct backend backend_uring = {
    .name = "io_uring",
    .init = uring_init,
    .fini = uring_fini,
    .update = uring_update,
    .send = uring_send,
    .await_room = uring_await_room,
    .let_go = uring_let_go,
    .wait = uring_wait,
    .dispatch = uring_dispatch,
    .submit = uring_submit,
};
