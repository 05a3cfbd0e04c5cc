/* One job's tasks that wait for containers. It keeps the scheduler's asks in step with them, and gives each
 * container to the oldest of the tasks whose data is nearest, as MapReduce does. */
#pragma once

#include "scheduler/scheduler.h"
#include "tools/replay/outcome.h"
#include "tools/replay/trace/trace.h"

struct backlog {
    struct scheduler *scheduler;
    struct sched_app *app;
    struct sched_partition *partition;
    struct table lines; /* Zeroed at first. */
};

struct turn {
    const struct trace_task *task;
    int64_t since_ms;
    enum nearness nearness;
};

/* Both fail only with -ENOMEM. */
int backlog_add(struct backlog *backlog, const struct request_key *key, const struct trace_task *task,
                int32_t count, int64_t now_ms);
/* For a container that the scheduler has granted on `host`. */
int backlog_take(struct backlog *backlog, const struct request_key *key, const struct trace_host *host,
                 struct turn *turn);
void backlog_fini(struct backlog *backlog);
