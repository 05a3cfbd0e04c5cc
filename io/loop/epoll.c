/* The epoll backend. It is level-triggered and reads once for each event, so a request costs one recv and one
 * send, and the interest set changes only under back-pressure. */
#include <errno.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "io/loop/internal.h"

enum { EVENTS_PER_TURN = 256, ACCEPTS_PER_TURN = 64, RECEIVE_BYTES = 64 * 1024 };

struct poller {
    int fd;
    bool coarse; /* epoll_pwait2 is missing or forbidden. */
    int event_count;
    struct epoll_event events[EVENTS_PER_TURN];
    uint8_t received[RECEIVE_BYTES];
};

static int poller_init(struct loop *loop, struct error *err)
{
    struct poller *poller = loop->backend_state = malloc(sizeof(*poller));
    if (!poller)
        return error_sys(err, -ENOMEM, "set up epoll");
    poller->coarse = false;
    poller->fd = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event wake = {.events = EPOLLIN | EPOLLET};
    if (poller->fd < 0 || epoll_ctl(poller->fd, EPOLL_CTL_ADD, loop->wake_fd, &wake) < 0)
        return error_sys(err, -errno, "set up epoll");
    return 0;
}

static void poller_fini(struct loop *loop)
{
    struct poller *poller = loop->backend_state;
    if (poller)
        cleanup_close(&poller->fd);
    free(poller);
}

static int poller_update(struct channel *channel)
{
    struct poller *poller = channel->loop->backend_state;
    channel->sending &= !channel->closed;
    uint32_t events = (channel->wants_input ? EPOLLIN : 0) | (channel->sending ? EPOLLOUT : 0);
    if (events == channel->epoll_events)
        return 0;
    /* A descriptor with no interest leaves the set, or a hang-up would be reported in every turn. */
    int operation = events == 0 ? EPOLL_CTL_DEL : channel->epoll_events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.ptr = channel};
    if (epoll_ctl(poller->fd, operation, channel->fd, &event) < 0)
        return -errno;
    channel->epoll_events = events;
    return 0;
}

static void poller_send(struct channel *channel, const uint8_t *bytes, size_t len, bool unhurried UNUSED)
{
    ssize_t sent = send(channel->fd, bytes, len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        channel->sending = true;
    else
        channel->type->on_sent(channel, sent < 0 ? -errno : (int)sent);
}

static void poller_await_room(struct channel *channel)
{
    channel->sending = true;
}

static void poller_wait(struct loop *loop, int64_t timeout_ns)
{
    struct poller *poller = loop->backend_state;
    if (timeout_ns > 0 && !poller->coarse) {
        struct timespec timeout = {timeout_ns / 1000000000, timeout_ns % 1000000000};
        poller->event_count = epoll_pwait2(poller->fd, poller->events, EVENTS_PER_TURN, &timeout, NULL);
        poller->coarse = poller->event_count < 0 && errno != EINTR;
        if (!poller->coarse)
            return;
    }
    int timeout_ms = timeout_ns < 0 ? -1 : (int)MIN((timeout_ns + 999999) / 1000000, INT_MAX);
    poller->event_count = epoll_wait(poller->fd, poller->events, EVENTS_PER_TURN, timeout_ms);
}

static void accept_some(struct channel *channel)
{
    for (int i = 0; i < ACCEPTS_PER_TURN && channel->wants_input; i++) {
        int fd = accept4(channel->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0 && errno == EAGAIN)
            return;
        channel->type->on_input(channel, fd < 0 ? -errno : fd, NULL);
    }
}

static void take_input(struct poller *poller, struct channel *channel)
{
    if (channel->type->input == INPUT_CONNECTIONS) {
        accept_some(channel);
    } else if (channel->type->input == INPUT_READINESS) {
        channel->type->on_input(channel, 0, NULL);
    } else {
        ssize_t len = recv(channel->fd, poller->received, sizeof(poller->received), MSG_DONTWAIT);
        if (len >= 0 || errno != EAGAIN)
            channel->type->on_input(channel, len < 0 ? -errno : (int)len, poller->received);
    }
}

static void poller_dispatch(struct loop *loop)
{
    struct poller *poller = loop->backend_state;
    for (int i = 0; i < poller->event_count; i++) {
        struct channel *channel = poller->events[i].data.ptr;
        uint32_t events = poller->events[i].events;
        if (!channel)
            continue;
        if (channel->wants_input && (events & (EPOLLIN | EPOLLERR | EPOLLHUP)))
            take_input(poller, channel);
        if (channel->sending && (events & (EPOLLOUT | EPOLLERR | EPOLLHUP))) {
            channel->sending = false;
            channel->type->on_sent(channel, -EAGAIN);
        }
    }
}

static void holds_no_file(struct channel *channel UNUSED)
{
}

static void queues_nothing(struct loop *loop UNUSED)
{
}

const struct backend backend_epoll = {
    .name = "epoll",
    .init = poller_init,
    .fini = poller_fini,
    .update = poller_update,
    .send = poller_send,
    .await_room = poller_await_room,
    .let_go = holds_no_file,
    .wait = poller_wait,
    .dispatch = poller_dispatch,
    .submit = queues_nothing,
};
