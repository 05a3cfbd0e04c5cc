/* One application of a script, with its unmanaged ApplicationMaster. Each call waits for its reply, so the
 * ResourceManager sees the calls in the script's order. */
#pragma once

#include "perf/load/nodes.h"
#include "perf/load/script/script.h"

/* What the actors share. */
struct cast {
    struct run run;
    struct script script;
    struct nodes *nodes;
    int64_t changes; /* Rises with each grant, and each application that starts. */
    int64_t tasks_left, tasks_placed, node_local, rack_local, work_ms;
};

struct actor {
    struct cast *cast;
    const struct script_app *spec;
    struct app_id id;
    struct rpc_client *client, *scheduler; /* The second is NULL until the application may start. */
    int32_t response_id;
    bool ask_changed, finished;

    int64_t wanted; /* Containers anywhere, that run until they are released. */
    struct list waiting_tasks, held, running_tasks, releases; /* Each oldest first. */
    int64_t held_count;
    struct resource held_size;
    int64_t *asked_at; /* For each node and then each node's rack, the count last sent. */
};

void actor_submit(struct actor *actor, struct cast *cast, const struct script_app *spec);
void actor_fini(struct actor *actor);

/* These take effect at the next poll. */
void actor_ask(struct actor *actor, int64_t count);
void actor_add_task(struct actor *actor, const struct script_task *task);
/* The oldest containers, and no more than it holds. Returns how many. */
int64_t actor_release(struct actor *actor, int64_t count);

/* Registers once it may, and from then on calls allocate. */
void actor_poll(struct actor *actor);
/* Stock's Capacity Scheduler counts a user as active only if a request is opened after the AM share has let
 * the application in, and holds any other user to the minimum user limit. A managed master cannot ask sooner,
 * but an unmanaged one can. So this opens a request that allows no place, and closes it again. */
void actor_show_demand(struct actor *actor);
/* Kills the application, which works whether or not it has started. */
void actor_finish(struct actor *actor);
