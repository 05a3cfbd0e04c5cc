/* The core's thread. */
#include "rm/server/server.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"

/* From one front at a time, so that a busy one cannot starve the others or the timers. */
enum { PARCELS_PER_TURN = 256 };

enum { TRIM_EVERY_MS = 5000 };

struct server {
    struct core *core;
    struct loop *loop;
    struct front *fronts;
    int front_count;
    struct loop_timer tick;
    int64_t tick_at_ms;
    struct loop_watch stop;
    struct loop_timer trim;
};

static struct instant instant_now(void)
{
    return (struct instant){clock_monotonic_ms(), clock_wall_ms()};
}

static void deliver_usage(struct core *core, const struct buf *batch, struct instant now)
{
    struct usage_header header;
    for (size_t at = 0; at < batch->len; at += sizeof(header) + header.len) {
        memcpy(&header, batch->data + at, sizeof(header));
        core_usage(core, header.mailbox, (ProtobufCBinaryData){header.len, batch->data + at + sizeof(header)},
                   now);
    }
}

static void after_events(struct server *server)
{
    for (struct order *order; (order = core_next_order(server->core));)
        lane_send(&server->fronts[0].orders, &order->link);
    int64_t at_ms = core_next_tick_ms(server->core);
    if (at_ms != server->tick_at_ms)
        loop_timer_start(server->loop, &server->tick, MAX(at_ms - loop_now_ms(server->loop), 0));
    server->tick_at_ms = at_ms;
}

static void serve_front(struct server *server, struct front *front)
{
    struct instant now = instant_now();
    for (struct list *link; (link = lane_reclaim(&front->orders));)
        core_order_done(server->core, CONTAINER_OF(link, struct order, link), now);
    for (int i = 0; i < PARCELS_PER_TURN; i++) {
        struct list *link = lane_receive(&front->parcels);
        if (!link)
            return;
        struct parcel *parcel = CONTAINER_OF(link, struct parcel, link);
        if (parcel->rpc)
            core_call(server->core, &parcel->call, now);
        else if (parcel->call.facts.rules.tree)
            core_reload_queues(server->core, &parcel->call.facts.rules.tree, now);
        else
            deliver_usage(server->core, &parcel->usage, now);
        lane_return(&front->parcels, link);
    }
    loop_wake(server->loop);
}

static void on_wake(void *context)
{
    struct server *server = context;
    for (int i = 0; i < server->front_count; i++)
        serve_front(server, &server->fronts[i]);
    after_events(server);
}

static void on_tick(struct loop_timer *timer)
{
    struct server *server = CONTAINER_OF(timer, struct server, tick);
    server->tick_at_ms = INT64_MIN;
    core_tick(server->core, instant_now());
    after_events(server);
}

/* A burst of large replies leaves several times the RM's state in malloc's free lists, which it would keep.
 */
static void on_trim(struct loop_timer *timer)
{
    malloc_trim(0);
    loop_timer_start(CONTAINER_OF(timer, struct server, trim)->loop, timer, TRIM_EVERY_MS);
}

static void on_stop(struct loop_watch *watch)
{
    loop_stop(CONTAINER_OF(watch, struct server, stop)->loop);
}

static int start_fronts(struct server *server, const struct server_options *options, struct error *err)
{
    size_t bytes = (size_t)options->front_count * sizeof(struct front);
    server->fronts = aligned_alloc(_Alignof(struct front), bytes);
    if (!server->fronts)
        return error_sys(err, -ENOMEM, "starting the I/O threads");
    memset(server->fronts, 0, bytes);
    int rc = 0;
    while (rc == 0 && server->front_count < options->front_count) {
        struct front *front = &server->fronts[server->front_count];
        front->is_for_nodes = server->front_count >= (options->front_count + 1) / 2;
        front->options = options;
        front->bulletin = core_bulletin(server->core);
        front->core_loop = server->loop;
        front->is_first = server->front_count == 0;
        rc = front_start(front, err);
        server->front_count += rc == 0;
    }
    return rc;
}

int server_run(struct core *core, const struct server_options *options, int stop_fd,
               void (*on_ready)(const char *backend), struct error *err)
{
    struct server server = {
        .core = core, .tick.on_due = on_tick, .tick_at_ms = INT64_MIN, .stop.on_readable = on_stop};
    int rc = loop_new(options->backend, &server.loop, err);
    if (rc < 0)
        return rc;
    if (loop_fallback_reason(server.loop))
        log_warn("Using epoll in place of io_uring: %s", loop_fallback_reason(server.loop));
    loop_on_wake(server.loop, on_wake, &server);
    rc = loop_watch_start(server.loop, &server.stop, stop_fd);
    rc = rc < 0 ? error_sys(err, rc, "watching for signals") : start_fronts(&server, options, err);
    if (rc == 0) {
        on_ready(loop_backend_name(server.loop));
        after_events(&server);
        server.trim.on_due = on_trim;
        on_trim(&server.trim);
        loop_run(server.loop);
        loop_timer_cancel(server.loop, &server.trim);
    }
    topology_give_up(options->finder->topology);
    for (int i = 0; i < server.front_count; i++)
        front_stop(&server.fronts[i]);
    free(server.fronts);
    loop_timer_cancel(server.loop, &server.tick);
    loop_watch_cancel(server.loop, &server.stop);
    loop_free(server.loop);
    return rc;
}
