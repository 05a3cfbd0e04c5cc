#include "nm/shuffle/lanes.h"

#include <errno.h>

#include "common/clock.h"
#include "common/log.h"
#include "io/loop_thread.h"
#include "io/ring.h"

/* An arrival travels as one word: its descriptor above its verdict, which is never zero. */
enum { ARRIVALS = 4096, VERDICT_BITS = 10 };

struct lane {
    struct loop_thread thread;
    struct ring *arrivals;
    atomic_bool has_arrivals;
    struct list link;
    struct connections connections;
};

static void on_wake(struct loop_thread *thread)
{
    struct lane *lane = CONTAINER_OF(thread, struct lane, thread);
    lane->connections.loop = thread->loop;
    atomic_store(&lane->has_arrivals, false);
    for (uintptr_t word; (word = (uintptr_t)ring_pop(lane->arrivals));)
        connections_add(&lane->connections, (int)(word >> VERDICT_BITS),
                        (enum http_status)(word & ((1 << VERDICT_BITS) - 1)));
}

static void on_stop(struct loop_thread *thread)
{
    on_wake(thread);
    connections_close_all(&CONTAINER_OF(thread, struct lane, thread)->connections);
}

static void lane_free(struct lane *lane)
{
    ring_free(lane->arrivals);
    signer_free(lane->connections.signer);
    free(lane);
}

static int lane_new(const struct lanes *lanes, struct lane **made, struct error *err)
{
    struct lane *lane = calloc(1, sizeof(*lane));
    if (!lane)
        return error_sys(err, -ENOMEM, "start a thread");
    lane->thread.on_wake = on_wake;
    lane->thread.on_stop = on_stop;
    lane->arrivals = ring_new(ARRIVALS);
    lane->connections.shared = lanes->shared;
    lane->connections.signer = signer_new();
    int rc = lane->arrivals && lane->connections.signer
                 ? loop_thread_start(&lane->thread, "shuffle", lanes->backend, err)
                 : error_sys(err, -ENOMEM, "start a thread");
    if (rc < 0)
        lane_free(lane);
    else
        *made = lane;
    return rc;
}

static size_t load_of(struct lane *lane)
{
    return atomic_load(&lane->connections.count);
}

size_t lanes_connection_count(const struct lanes *lanes)
{
    size_t count = 0;
    LIST_EACH(lane, &lanes->all, struct lane, link)
        count += load_of(lane);
    return count;
}

/* One that has yet to notice its last connection may be waiting for a disk, so it comes after all others. */
static size_t rank_of(struct lane *lane)
{
    return load_of(lane) + (atomic_load(&lane->has_arrivals) ? SIZE_MAX / 2 : 0);
}

static struct lane *choose(struct lanes *lanes)
{
    struct lane *best = NULL;
    LIST_EACH(lane, &lanes->all, struct lane, link)
        if (!best || rank_of(lane) < rank_of(best))
            best = lane;
    if ((best && load_of(best) == 0) || lanes->count == lanes->max_count)
        return best;
    struct error err;
    if (lane_new(lanes, &best, &err) == 0) {
        list_append(&lanes->all, &best->link);
        lanes->count++;
    } else {
        log_warn("The shuffle stays at %zu threads: %s", lanes->count, err.text);
        lanes->max_count = MAX(lanes->count, 1);
    }
    return best;
}

void lanes_assign(struct lanes *lanes, int fd, enum http_status verdict)
{
    struct lane *lane = choose(lanes);
    if (lane) {
        atomic_fetch_add(&lane->connections.count, 1);
        atomic_fetch_add(&lanes->shared->served, verdict == HTTP_OK);
        atomic_store(&lane->has_arrivals, true);
        if (ring_push(lane->arrivals, (void *)((uintptr_t)fd << VERDICT_BITS | verdict))) {
            loop_wake(lane->thread.loop);
            return;
        }
        atomic_fetch_sub(&lane->connections.count, 1);
        atomic_fetch_sub(&lanes->shared->served, verdict == HTTP_OK);
    }
    close(fd);
}

bool lanes_stop(struct lanes *lanes, int64_t patience_ms)
{
    int64_t until_ms = clock_monotonic_ms() + patience_ms;
    LIST_EACH(lane, &lanes->all, struct lane, link) {
        if (loop_thread_stop(&lane->thread, MAX(until_ms - clock_monotonic_ms(), 0))) {
            list_remove(&lane->link);
            lane_free(lane);
        }
    }
    return list_empty(&lanes->all);
}
