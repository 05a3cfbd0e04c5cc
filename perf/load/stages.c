#include "perf/load/stages.h"

#include "common/clock.h"
#include "perf/load/client.h"
#include "proto/admin.pb-c.h"

enum { CHECK_MS = 50, LIST_MS = 500 };

static void start_register(struct world *world)
{
    nodes_register(world->nodes);
}

static int64_t nodes_to_register(struct world *world)
{
    return world->run.options->nodes - nodes_census(world->nodes).registered;
}

const struct stage stage_register = {"register", start_register,  nodes_to_register, "nodes not registered",
                                     CHECK_MS,   FAILS_AT_TIMEOUT};

static void refresh_queues(struct world *world)
{
    AUTO_ARENA struct arena arena = {0};
    Pb__Admin__RefreshQueuesRequest request = PB__ADMIN__REFRESH_QUEUES_REQUEST__INIT;
    /* Stock works out every queue for each node that joins, and again in a later event for its label. That is
     * quick only while the queues are few. */
    client_flush(&world->run, world->client);
    client_flush(&world->run, world->client);
    struct rpc_client *admin = run_connect(&world->run, RM_SERVICE_ADMIN, NULL);
    run_call_wait(&world->run, admin, "administrator", "refreshQueues", &request.base, NULL, &arena);
    rpc_client_free(admin);
}

const struct stage stage_refresh = {.name = "refresh", .start = refresh_queues};

static void start_submit(struct world *world)
{
    apps_submit(world->apps);
}

static int64_t masters_to_register(struct world *world)
{
    return options_masters(world->run.options) - apps_census(world->apps).registered;
}

const struct stage stage_submit = {"submit", start_submit,    masters_to_register, "applications not running",
                                   CHECK_MS, FAILS_AT_TIMEOUT};

static int64_t share_of(int64_t containers, int64_t apps, int64_t app)
{
    return containers / apps + (app < containers % apps);
}

/* Blocked asks are withdrawn meanwhile. They slow stock so much that it would take hours to fill a cluster.
 */
static void start_fill(struct world *world)
{
    const struct options *options = world->run.options;
    int64_t containers = options->nodes * world->containers_per_node;
    apps_each(world->apps, master_unblock);
    for (int64_t i = 0; i < options->apps; i++) {
        struct want want = want_standing(options, i);
        int64_t more = share_of(containers, options->apps, i) - share_of(world->standing, options->apps, i);
        if (more > 0)
            master_ask(apps_master(world->apps, i), &want, more, clock_monotonic_ns());
    }
    world->standing = containers;
}

static int64_t containers_to_start(struct world *world)
{
    return apps_census(world->apps).wanted + nodes_census(world->nodes).unannounced;
}

const struct stage stage_fill = {
    "fill",   start_fill,     containers_to_start, "containers not granted and reported",
    CHECK_MS, ENDS_AT_TIMEOUT};

static void start_accept(struct world *world)
{
    apps_submit_accepted(world->apps);
}

static int64_t apps_to_accept(struct world *world)
{
    int64_t expected = options_apps(world->run.options, BLOCKED_ACCEPTED);
    return apps_unsubmitted(world->apps) ?: expected - listing_count_accepted(&world->listing);
}

const struct stage stage_accept = {"accept",       start_accept,
                                   apps_to_accept, "applications not waiting in ACCEPTED",
                                   LIST_MS,        FAILS_AT_TIMEOUT};

static void start_block(struct world *world)
{
    apps_each(world->apps, master_block);
}

static int64_t masters_to_block(struct world *world)
{
    const struct options *options = world->run.options;
    return options_masters(options) - options->apps - apps_census(world->apps).blocked;
}

const struct stage stage_block = {"block",  start_block,     masters_to_block, "blocked asks not answered",
                                  CHECK_MS, FAILS_AT_TIMEOUT};

static int64_t tasks_to_end(struct world *world)
{
    apps_each(world->apps, master_hurry);
    struct master_census census = apps_census(world->apps);
    return census.wanted + census.tasks;
}

const struct stage stage_drain = {"drain",
                                  NULL,
                                  tasks_to_end,
                                  "containers not granted, or exits not delivered",
                                  4 * (int64_t)CHECK_MS,
                                  ENDS_WITH_PATIENCE};

static void start_finish(struct world *world)
{
    apps_kill_accepted(world->apps);
    apps_each(world->apps, master_finish);
}

static int64_t masters_and_containers(struct world *world)
{
    return apps_census(world->apps).registered + nodes_census(world->nodes).containers;
}

const struct stage stage_finish = {
    "finish", start_finish,    masters_and_containers, "applications and containers not ended",
    CHECK_MS, FAILS_AT_TIMEOUT};

static void start_unregister(struct world *world)
{
    nodes_unregister(world->nodes);
}

static int64_t nodes_to_unregister(struct world *world)
{
    return nodes_census(world->nodes).registered;
}

const struct stage stage_unregister = {
    "unregister", start_unregister, nodes_to_unregister, "nodes still registered",
    CHECK_MS,     FAILS_AT_TIMEOUT};
