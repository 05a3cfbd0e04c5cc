#include "nm/health/check.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>

#include "common/clock.h"
#include "common/log.h"
#include "io/loop_thread.h"

enum { MIN_GAP_MS = 1000, RETRY_MS = 5000, STOP_PATIENCE_MS = 1000 };

static void *run(void *argument)
{
    struct check *check = argument;
    check->run(check);
    eventfd_write(check->done_fd, 1);
    return NULL;
}

static void schedule(struct check *check, int64_t after_start_ms)
{
    loop_timer_start(check->loop, &check->timer, after_start_ms - (clock_monotonic_ms() - check->started_ms));
}

static void stop_watching(struct check *check)
{
    loop_watch_cancel(check->loop, &check->done);
    cleanup_close(&check->done_fd);
    check->is_running = false;
}

static void on_done(struct loop_watch *watch)
{
    struct check *check = CONTAINER_OF(watch, struct check, done);
    pthread_join(check->thread, NULL);
    stop_watching(check);
    schedule(check, check->is_wanted_again ? MIN(check->interval_ms, MIN_GAP_MS) : check->interval_ms);
    check->on_done(check);
}

static void begin(struct check *check)
{
    check->started_ms = clock_monotonic_ms();
    check->is_wanted_again = false;
    check->is_running = true;
    check->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int rc = check->done_fd < 0 ? -errno : loop_watch_start(check->loop, &check->done, check->done_fd);
    if (rc == 0)
        rc = thread_start(&check->thread, "health", run, check);
    if (rc < 0) {
        log_warn("Cannot start a health check for now: %s", strerror(-rc));
        stop_watching(check);
    }
    schedule(check, rc < 0 ? RETRY_MS : check->timeout_ms);
}

static void on_timer(struct loop_timer *timer)
{
    struct check *check = CONTAINER_OF(timer, struct check, timer);
    if (check->is_running)
        check->on_overdue(check);
    else
        begin(check);
}

void check_start(struct check *check)
{
    check->done.on_readable = on_done;
    check->timer.on_due = on_timer;
    begin(check);
}

void check_hurry(struct check *check)
{
    check->is_wanted_again = true;
    if (!check->is_running)
        schedule(check, MIN(check->interval_ms, MIN_GAP_MS));
}

void check_pause(struct check *check)
{
    loop_timer_cancel(check->loop, &check->timer);
}

void check_resume(struct check *check)
{
    if (!check->is_running)
        schedule(check, check->interval_ms);
}

bool check_stop(struct check *check)
{
    loop_timer_cancel(check->loop, &check->timer);
    loop_watch_cancel(check->loop, &check->done);
    atomic_store(&check->gives_up, true);
    if (!check->is_running)
        return true;
    if (!thread_join_within(check->thread, STOP_PATIENCE_MS))
        return false;
    stop_watching(check);
    return true;
}
