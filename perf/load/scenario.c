#include "perf/load/scenario.h"

#include <errno.h>
#include <inttypes.h>

#include "common/clock.h"
#include "common/table.h"
#include "perf/load/apps.h"
#include "perf/load/report.h"

enum { CHECK_MS = 50 };

struct scenario {
    struct run run;
    struct rpc_client *client;
    struct nodes *nodes;
    struct apps *apps;

    struct loop_timer alarm; /* Unset once it has rung. */
    struct loop_timer next_ask;
    int64_t phase_start_ns, phase_asks;
    int64_t turn; /* Of the next application to ask. */

    struct tally total; /* Until the end, only what happens outside the phases. */
    struct phase_record phases[];
};

struct stage {
    const char *name;
    void (*start)(struct scenario *scenario);
    int64_t (*remaining)(struct scenario *scenario);
    const char *what_remains;
};

static const struct phase outside_phases = {.poll_ms = 100};

static void on_alarm(UNUSED struct loop_timer *timer)
{
}

static void run_until(struct scenario *scenario, int64_t end_ns)
{
    loop_timer_start_at_ns(scenario->run.loop, &scenario->alarm, end_ns);
    while (!scenario->run.failure.code && deadline_is_set(&scenario->alarm.deadline))
        loop_turn(scenario->run.loop, -1);
}

static void run_stage(struct scenario *scenario, const struct stage *stage)
{
    struct run *run = &scenario->run;
    if (run->failure.code)
        return;
    report_stage(run, stage->name, NULL);
    int64_t deadline_ms = clock_monotonic_ms() + run->options->timeout_ms;
    if (stage->start)
        stage->start(scenario);
    for (int64_t remaining; !run->failure.code && (remaining = stage->remaining(scenario)) > 0;) {
        if (clock_monotonic_ms() > deadline_ms)
            run_fail(run, "%s timed out after %" PRId64 " ms; %s: %" PRId64, stage->name,
                     run->options->timeout_ms, stage->what_remains, remaining);
        run_until(scenario, clock_monotonic_ns() + CHECK_MS * NS_PER_MS);
    }
}

static void start_register(struct scenario *scenario)
{
    nodes_register(scenario->nodes);
}

static int64_t nodes_to_register(struct scenario *scenario)
{
    return scenario->run.options->nodes - nodes_census(scenario->nodes).registered;
}

static void start_submit(struct scenario *scenario)
{
    apps_submit(scenario->apps);
}

static int64_t masters_to_register(struct scenario *scenario)
{
    const struct options *options = scenario->run.options;
    return options->apps + options->blocked_apps - apps_census(scenario->apps).registered;
}

static void start_fill(struct scenario *scenario)
{
    const struct options *options = scenario->run.options;
    int64_t containers = options->nodes * options->containers_per_node;
    for (int64_t i = 0; i < MIN(options->apps, containers); i++)
        master_ask(apps_master(scenario->apps, i),
                   containers / options->apps + (i < containers % options->apps), RUNS_FOR_EVER,
                   clock_monotonic_ns());
}

static int64_t containers_to_start(struct scenario *scenario)
{
    return apps_census(scenario->apps).wanted + nodes_census(scenario->nodes).unannounced;
}

static int64_t tasks_to_end(struct scenario *scenario)
{
    apps_each(scenario->apps, master_hurry);
    struct master_census census = apps_census(scenario->apps);
    return census.wanted + census.tasks;
}

static void start_finish(struct scenario *scenario)
{
    apps_each(scenario->apps, master_finish);
}

static int64_t masters_and_containers(struct scenario *scenario)
{
    return apps_census(scenario->apps).registered + nodes_census(scenario->nodes).containers;
}

static void start_unregister(struct scenario *scenario)
{
    nodes_unregister(scenario->nodes);
}

static int64_t nodes_to_unregister(struct scenario *scenario)
{
    return nodes_census(scenario->nodes).registered;
}

static const struct stage setup[] = {
    {"register", start_register, nodes_to_register, "nodes not registered"},
    {"submit", start_submit, masters_to_register, "applications not running"},
    {"fill", start_fill, containers_to_start, "containers not granted and reported"},
};
static const struct stage drain = {"drain", NULL, tasks_to_end,
                                   "containers not granted, or exits not delivered"};
static const struct stage teardown[] = {
    {"finish", start_finish, masters_and_containers, "applications and containers not ended"},
    {"unregister", start_unregister, nodes_to_unregister, "nodes still registered"},
};

static int64_t ask_due_ns(const struct scenario *scenario)
{
    /* Each ask has a fixed, scattered place in its step. At even distances, all asks could coincide with a
     * heartbeat, or all miss one. */
    double place = (double)(hash_more(0, (uint64_t)scenario->phase_asks) % 1000) / 1000;
    double seconds = ((double)scenario->phase_asks + place) / (double)scenario->run.phase->asks_per_second;
    return scenario->phase_start_ns + (int64_t)(seconds * NS_PER_SECOND);
}

static void schedule_ask(struct scenario *scenario)
{
    const struct phase *phase = scenario->run.phase;
    if (scenario->phase_asks < phase->asks_per_second * phase->ms / 1000)
        loop_timer_start_at_ns(scenario->run.loop, &scenario->next_ask, ask_due_ns(scenario));
}

static void on_ask_due(struct loop_timer *timer)
{
    struct scenario *scenario = CONTAINER_OF(timer, struct scenario, next_ask);
    const struct options *options = scenario->run.options;
    /* All that are due, so that a generator which is behind still makes every ask in its own phase. */
    do {
        int64_t due_ns = ask_due_ns(scenario);
        tally_time_since(scenario->run.tally, LATENCY_LATENESS, due_ns);
        master_ask(apps_master(scenario->apps, scenario->turn++), options->ask_size, options->task_ms,
                   due_ns);
        scenario->phase_asks++;
        loop_timer_cancel(scenario->run.loop, timer);
        schedule_ask(scenario);
    } while (deadline_is_set(&timer->deadline) && ask_due_ns(scenario) <= clock_monotonic_ns());
}

static void run_phase(struct scenario *scenario, const struct phase *phase, struct phase_record *record)
{
    struct run *run = &scenario->run;
    if (run->failure.code)
        return;
    report_stage(run, "phase", phase);
    run->phase = phase;
    run->tally = &record->tally;
    record->start = report_sample(run);
    scenario->phase_start_ns = record->start.at_ns;
    scenario->phase_asks = 0;
    schedule_ask(scenario);
    run_until(scenario, record->start.at_ns + phase->ms * NS_PER_MS);
    record->end = report_sample(run);
    record->nodes = nodes_census(scenario->nodes);
    run->phase = &outside_phases;
    run->tally = &scenario->total;
}

static void play(struct scenario *scenario)
{
    const struct options *options = scenario->run.options;
    run_expect_nodes(&scenario->run, scenario->client, 0, "before fake ones join");
    for (size_t i = 0; i < ARRAY_LEN(setup); i++)
        run_stage(scenario, &setup[i]);
    for (size_t i = 0; i < options->phase_count; i++)
        run_phase(scenario, &options->phases[i], &scenario->phases[i]);
    run_stage(scenario, &drain);
    run_expect_nodes(&scenario->run, scenario->client, options->nodes, "after the load");
    for (size_t i = 0; !options->skip_teardown && i < ARRAY_LEN(teardown); i++)
        run_stage(scenario, &teardown[i]);

    for (size_t i = 0; i < options->phase_count; i++)
        tally_merge(&scenario->total, &scenario->phases[i].tally);
    if (!scenario->run.failure.code)
        report_result(&scenario->run, scenario->phases, &scenario->total);
}

int scenario_run(const struct options *options, struct error *err)
{
    AUTO_FREE struct scenario *scenario =
        calloc(1, sizeof(*scenario) + options->phase_count * sizeof(struct phase_record));
    if (!scenario)
        return error_set(err, -ENOMEM, "out of memory");
    struct run *run = &scenario->run;
    *run = (struct run){.options = options, .phase = &outside_phases, .tally = &scenario->total};
    scenario->alarm.on_due = on_alarm;
    scenario->next_ask.on_due = on_ask_due;
    int rc = loop_new(LOOP_AUTO, &run->loop, err);
    if (rc < 0)
        return rc;

    report_sample(run); /* A wrong --rm-pid should fail before any load. */
    scenario->client = run_connect(run, RM_SERVICE_CLIENT, NULL);
    scenario->nodes = nodes_new(run);
    scenario->apps = apps_new(run, scenario->nodes, scenario->client);
    play(scenario);

    apps_free(scenario->apps);
    nodes_free(scenario->nodes);
    rpc_client_free(scenario->client);
    loop_timer_cancel(run->loop, &scenario->alarm);
    loop_timer_cancel(run->loop, &scenario->next_ask);
    loop_free(run->loop);
    return run->failure.code ? error_set(err, run->failure.code, "%s", run->failure.text) : 0;
}
