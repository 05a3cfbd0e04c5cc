/* The containers that must not start: those that started once, those stopped before they came, and those of
 * finished applications. Each is remembered until its token can no longer be valid. Times are on the wall
 * clock. A zeroed `struct barred` is empty. */
#pragma once

#include "common/ids.h"
#include "common/table.h"
#include "nm/containers/verdict.h"

struct barred {
    struct table bars;
    int64_t next_sweep_ms;
};

struct bar {
    struct container_id id;
    int64_t until_ms;
    struct stop stop; /* Without a reason, the container has been started. */
};

/* The id that bars all of an application's containers. No container has it. */
static inline struct container_id barred_app(struct app_id app)
{
    return (struct container_id){.attempt = {app, -1}, .number = -1};
}

const struct bar *barred_find(const struct barred *barred, struct container_id id);
/* Replaces any bar on that id. Fails only with -ENOMEM. */
int barred_put(struct barred *barred, struct bar bar, int64_t now_ms);
void barred_fini(struct barred *barred);
