/* An event loop on io_uring, or on epoll where the host forbids io_uring.
 *
 * A loop and all that is attached to it belong to the thread that created it. Only loop_wake may be called
 * from another. Callbacks run from loop_turn, never from inside the call that set them up. A turn waits for
 * events, runs their callbacks, the due timers and the deferred tasks, and then sends all queued output in
 * one batch. */
#pragma once

#include "common/config.h"
#include "common/deadline.h"
#include "common/list.h"

enum loop_backend { LOOP_AUTO, LOOP_IO_URING, LOOP_EPOLL };

struct loop;

/* Reads heddle.io.backend: auto, io_uring or epoll. */
int loop_backend_from_config(struct config *config, enum loop_backend *backend, struct error *err);

/* LOOP_AUTO falls back to epoll if io_uring, or a feature of it that the loop needs, is missing. */
int loop_new(enum loop_backend backend, struct loop **loop, struct error *err);
/* Free or cancel what is attached first. Waits for the kernel to let go of closed streams. Accepts NULL. */
void loop_free(struct loop *loop);

/* "io_uring" or "epoll". */
const char *loop_backend_name(const struct loop *loop);
/* Why LOOP_AUTO chose epoll, or NULL. The caller announces it. */
const char *loop_fallback_reason(const struct loop *loop);

/* One turn, which waits at most `timeout_ms`; -1 means no limit. */
void loop_turn(struct loop *loop, int64_t timeout_ms);
/* Turns until a callback calls loop_stop. May be called again afterwards. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);
/* The monotonic time at which this turn's wait ended. */
int64_t loop_now_ms(const struct loop *loop);
int64_t loop_now_ns(const struct loop *loop);

/* From any thread: makes the loop call its wake handler, which sees all that the caller wrote before. Wakes
 * may merge. It makes no system call unless the loop is waiting. */
void loop_wake(struct loop *loop);
void loop_on_wake(struct loop *loop, void (*on_wake)(void *context), void *context);

/* The structs below are embedded in their owner, zeroed, and given a callback, which finds the owner with
 * CONTAINER_OF and may free it. Cancel one before freeing it; cancelling an idle one does nothing. */

struct loop_timer {
    void (*on_due)(struct loop_timer *timer);
    struct deadline deadline;
};

/* Fires once, no sooner than the delay. Starting a running timer moves it. */
void loop_timer_start(struct loop *loop, struct loop_timer *timer, int64_t delay_ms);
/* Likewise, at a time on the monotonic clock. */
void loop_timer_start_at_ns(struct loop *loop, struct loop_timer *timer, int64_t at_ns);
void loop_timer_cancel(struct loop *loop, struct loop_timer *timer);

struct loop_task {
    void (*run)(struct loop_task *task);
    struct list link;
};

/* Runs the task once, near the end of this turn, however often it is deferred until then. */
void loop_defer(struct loop *loop, struct loop_task *task);
void loop_task_cancel(struct loop_task *task);

struct loop_watch {
    void (*on_readable)(struct loop_watch *watch);
    struct loop_poll *poll;
};

/* Calls back in each turn in which `fd` is readable or has hung up. The descriptor stays the caller's, and
 * may be closed as soon as the watch is cancelled. */
int loop_watch_start(struct loop *loop, struct loop_watch *watch, int fd);
void loop_watch_cancel(struct loop *loop, struct loop_watch *watch);
