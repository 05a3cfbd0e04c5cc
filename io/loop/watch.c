/* Watches on descriptors that somebody else reads. */
#include <errno.h>
#include <fcntl.h>

#include "io/loop/internal.h"

struct loop_poll {
    struct channel channel;
    struct loop_watch *watch;
};

static void on_ready(struct channel *channel, int result UNUSED, const uint8_t *bytes UNUSED)
{
    struct loop_watch *watch = CONTAINER_OF(channel, struct loop_poll, channel)->watch;
    watch->on_readable(watch);
}

static void keep_watching(struct channel *channel)
{
    channel->loop->backend->update(channel);
}

static void release_poll(struct channel *channel)
{
    free(CONTAINER_OF(channel, struct loop_poll, channel));
}

static const struct channel_type watch_type = {
    .input = INPUT_READINESS, .on_input = on_ready, .settle = keep_watching, .release = release_poll};

int loop_watch_start(struct loop *loop, struct loop_watch *watch, int fd)
{
    loop_watch_cancel(loop, watch);
    if (fcntl(fd, F_GETFD) < 0)
        return -errno;
    struct loop_poll *poll = malloc(sizeof(*poll));
    if (!poll)
        return -ENOMEM;
    channel_init(&poll->channel, &watch_type, loop, fd);
    poll->watch = watch;
    watch->poll = poll;
    int rc = loop->backend->update(&poll->channel);
    if (rc < 0)
        loop_watch_cancel(loop, watch);
    return rc;
}

void loop_watch_cancel(struct loop *loop, struct loop_watch *watch)
{
    if (!watch->poll)
        return;
    channel_close(&watch->poll->channel);
    loop->backend->let_go(&watch->poll->channel);
    watch->poll = NULL;
}
