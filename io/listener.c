#include "io/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/buf.h"
#include "common/log.h"
#include "io/address.h"
#include "io/loop/internal.h"

enum { BACKLOG = 65535, REST_MS = 50, WARN_EVERY_MS = 60000, BIND_TRIES = 25, BIND_PAUSE_US = 20000 };

struct listener {
    struct channel channel;
    listener_accept_fn *on_accept;
    void *context;
    struct loop_timer rest;
    int64_t next_warning_ms;
    struct loop_task take_handed;
    ino_t socket;

    /* Under listeners_lock. */
    struct list link;
    struct buf handed; /* Descriptors that other loops have accepted for this one. */
};

/* The kernel gives nearly all of a shared socket's connections to one waiter, so whichever listener accepts
 * one hands it to the listener that has waited longest: the first for that socket in this list. */
static struct list listeners;
static pthread_mutex_t listeners_lock = PTHREAD_MUTEX_INITIALIZER;

/* A killed process's io_uring holds its port for some milliseconds after the process has gone. */
static int bind_patiently(int fd, const union address *address)
{
    for (int tries = 1; bind(fd, &address->any, address_len(address)) < 0; tries++) {
        if (errno != EADDRINUSE || tries == BIND_TRIES)
            return -1;
        usleep(BIND_PAUSE_US);
    }
    return 0;
}

int listener_open(struct endpoint *endpoint, struct error *err)
{
    struct addresses found;
    int rc = address_resolve(endpoint->host, endpoint->port, &found, err);
    if (rc < 0)
        return rc;
    union address *address = &found.items[0];
    socklen_t len = sizeof(*address);
    int fd = address_socket(address), on = 1;
    /* Accepted sockets inherit the options. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind_patiently(fd, address) < 0 || listen(fd, BACKLOG) < 0 ||
        getsockname(fd, &address->any, &len) < 0) {
        rc = error_sys(err, fd < 0 ? fd : -errno, "listen on %s", endpoint_text(endpoint).text);
        cleanup_close(&fd);
        return rc;
    }
    endpoint->port = address_port(address);
    return fd;
}

/* False if the connection stays with `own`. */
static bool hand_over(struct listener *own, int fd)
{
    struct listener *next = own;
    pthread_mutex_lock(&listeners_lock);
    LIST_EACH(listener, &listeners, struct listener, link) {
        if (listener->socket == own->socket) {
            next = listener;
            break;
        }
    }
    list_remove(&next->link);
    list_append(&listeners, &next->link);
    bool handed = false;
    if (next != own) {
        buf_append(&next->handed, &fd, sizeof(fd));
        handed = !next->handed.failed;
        loop_post(next->channel.loop, &next->take_handed);
    }
    pthread_mutex_unlock(&listeners_lock);
    return handed;
}

static void pass_handed(struct listener *listener, listener_accept_fn *take)
{
    pthread_mutex_lock(&listeners_lock);
    AUTO_BUF struct buf handed = listener->handed;
    listener->handed = (struct buf){0};
    pthread_mutex_unlock(&listeners_lock);
    for (size_t at = 0; at < handed.len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, handed.data + at, sizeof(fd));
        take(listener->context, fd);
    }
}

static void take_handed(struct loop_task *task)
{
    struct listener *listener = CONTAINER_OF(task, struct listener, take_handed);
    pass_handed(listener, listener->on_accept);
}

static void rest(struct listener *listener, int error)
{
    struct loop *loop = listener->channel.loop;
    if (loop_now_ms(loop) >= listener->next_warning_ms) {
        listener->next_warning_ms = loop_now_ms(loop) + WARN_EVERY_MS;
        log_warn("cannot accept connections for now: %s", strerror(-error));
    }
    listener->channel.wants_input = false;
    loop->backend->update(&listener->channel);
    loop_timer_start(loop, &listener->rest, REST_MS);
}

static void on_rested(struct loop_timer *timer)
{
    struct listener *listener = CONTAINER_OF(timer, struct listener, rest);
    listener->channel.wants_input = true;
    channel_touch(&listener->channel);
}

static void on_accepted(struct channel *channel, int result, const uint8_t *bytes UNUSED)
{
    struct listener *listener = CONTAINER_OF(channel, struct listener, channel);
    if (result >= 0 && !hand_over(listener, result))
        listener->on_accept(listener->context, result);
    else if (result < 0 && result != -ECONNABORTED && result != -EINTR)
        rest(listener, result);
}

static void keep_accepting(struct channel *channel)
{
    int rc = channel->loop->backend->update(channel);
    if (rc < 0)
        rest(CONTAINER_OF(channel, struct listener, channel), rc);
}

static void release_listener(struct channel *channel)
{
    free(CONTAINER_OF(channel, struct listener, channel));
}

static const struct channel_type listener_type = {.input = INPUT_CONNECTIONS,
                                                  .on_input = on_accepted,
                                                  .settle = keep_accepting,
                                                  .release = release_listener};

int listener_new(struct loop *loop, int listen_fd, listener_accept_fn *on_accept, void *context,
                 struct listener **listener, struct error *err)
{
    struct stat status;
    if (fstat(listen_fd, &status) < 0 || fcntl(listen_fd, F_SETFL, O_NONBLOCK) < 0)
        return error_sys(err, -errno, "accept connections");
    struct listener *made = malloc(sizeof(*made));
    if (!made)
        return error_sys(err, -ENOMEM, "accept connections");
    *made = (struct listener){.on_accept = on_accept,
                              .context = context,
                              .rest.on_due = on_rested,
                              .take_handed.run = take_handed,
                              .socket = status.st_ino};
    channel_init(&made->channel, &listener_type, loop, listen_fd);
    channel_touch(&made->channel);
    pthread_mutex_lock(&listeners_lock);
    list_append(&listeners, &made->link);
    pthread_mutex_unlock(&listeners_lock);
    *listener = made;
    return 0;
}

static void turn_away(void *context UNUSED, int fd)
{
    close(fd);
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    struct loop *loop = listener->channel.loop;
    pthread_mutex_lock(&listeners_lock);
    list_remove(&listener->link);
    pthread_mutex_unlock(&listeners_lock);
    loop_post_cancel(loop, &listener->take_handed);
    pass_handed(listener, turn_away);
    loop_timer_cancel(loop, &listener->rest);
    channel_close(&listener->channel);
    loop->backend->let_go(&listener->channel);
}
