#include "nm/disk/remover.h"

#include <string.h>

#include "common/log.h"
#include "common/table.h"
#include "nm/disk/files.h"
#include "nm/users/runner.h"

/* Paths gather for a moment, so that a burst of exits shares one process and a launch does not wait behind
 * it. */
enum { GATHER_MS = 20 };

struct postponed {
    struct remover *remover;
    struct loop_timer timer;
    char path[];
};

struct removal {
    struct remover *remover;
    struct child child;
};

struct remover {
    struct loop *loop;
    struct launcher_client *launcher;
    struct buf due; /* The plan of the next removal: paths. */
    struct loop_timer gather;
    struct table postponed;
    size_t running, max_running;
    struct removal removals[];
};

static void on_removed(struct child *child, const struct child_exit *exit, const struct job_outcome *outcome)
{
    struct remover *remover = CONTAINER_OF(child, struct removal, child)->remover;
    const char *failure = child_failure(exit, outcome);
    if (failure)
        log_warn("A clean-up failed: %s", failure);
    remover->running--;
    if (remover->due.len > 0)
        loop_timer_start(remover->loop, &remover->gather, 0);
}

static void on_gathered(struct loop_timer *timer)
{
    struct remover *remover = CONTAINER_OF(timer, struct remover, gather);
    if (remover->running == remover->max_running)
        return;
    struct removal *removal = remover->removals;
    while (removal->child.tag)
        removal++;
    *removal = (struct removal){remover, {.on_exit = on_removed}};
    int rc = child_start(remover->launcher, &removal->child,
                         (struct launcher_request){.kind = REQUEST_REMOVE}, &remover->due);
    if (rc < 0)
        log_warn("A clean-up cannot start: %s", strerror(-rc));
    else
        remover->running++;
    buf_fini(&remover->due);
}

static void add_now(struct remover *remover, const char *path)
{
    if (remover->due.len == 0)
        loop_timer_start(remover->loop, &remover->gather, GATHER_MS);
    plan_put_text(&remover->due, path);
}

static void drop(struct postponed *postponed)
{
    struct remover *remover = postponed->remover;
    loop_timer_cancel(remover->loop, &postponed->timer);
    table_remove(&remover->postponed, hash_string(postponed->path), postponed);
    free(postponed);
}

static void on_postponed_due(struct loop_timer *timer)
{
    struct postponed *postponed = CONTAINER_OF(timer, struct postponed, timer);
    add_now(postponed->remover, postponed->path);
    drop(postponed);
}

void remover_add(struct remover *remover, const char *path, int64_t delay_ms)
{
    if (delay_ms == 0)
        add_now(remover, path);
    if (delay_ms <= 0)
        return;
    size_t size = strlen(path) + 1;
    struct postponed *postponed = calloc(1, sizeof(*postponed) + size);
    if (!postponed || table_add(&remover->postponed, hash_string(path), postponed) < 0) {
        free(postponed);
        log_warn("There is no memory to plan the removal of %s", path);
        return;
    }
    postponed->remover = remover;
    postponed->timer.on_due = on_postponed_due;
    memcpy(postponed->path, path, size);
    loop_timer_start(remover->loop, &postponed->timer, delay_ms);
}

static bool has_path(const void *postponed, const void *path)
{
    return strcmp(((const struct postponed *)postponed)->path, path) == 0;
}

void remover_spare(struct remover *remover, const char *path)
{
    for (struct postponed *found;
         (found = table_find(&remover->postponed, hash_string(path), has_path, path));)
        drop(found);
}

bool remover_is_busy(const struct remover *remover)
{
    return remover->running > 0 || remover->due.len > 0;
}

struct remover *remover_new(struct loop *loop, struct launcher_client *launcher, int64_t max_processes)
{
    struct remover *remover = calloc(1, sizeof(*remover) + (size_t)max_processes * sizeof(struct removal));
    if (remover) {
        remover->loop = loop;
        remover->launcher = launcher;
        remover->gather.on_due = on_gathered;
        remover->max_running = (size_t)max_processes;
    }
    return remover;
}

void remover_free(struct remover *remover)
{
    if (!remover)
        return;
    TABLE_EACH(postponed, &remover->postponed, struct postponed) {
        loop_timer_cancel(remover->loop, &postponed->timer);
        free(postponed);
    }
    loop_timer_cancel(remover->loop, &remover->gather);
    table_fini(&remover->postponed);
    buf_fini(&remover->due);
    free(remover);
}

int removal_run(const struct nm_settings *settings, struct cursor *plan, struct error *err)
{
    int rc = 0;
    while (cursor_left(plan) > 0) {
        const char *path = plan_text(plan);
        rc = (settings->users.switches_user ? runner_remove(settings, path, err) : tree_remove(path, err))
                 ?: rc;
    }
    return rc;
}
