#include "perf/load/scenario.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "perf/load/pace.h"
#include "perf/load/report.h"
#include "perf/load/stages.h"

struct scenario {
    struct world world;
    struct phase between;    /* How to poll and heartbeat outside the phases. */
    struct loop_timer alarm; /* Unset once it has rung. */
    struct loop_watch input;
    int64_t steps_allowed;
    struct pace asks, turnover;

    json_t *stages;
    struct tally total; /* Until the end, only what happens outside the phases. */
    struct phase_record phases[];
};

static void on_alarm(UNUSED struct loop_timer *timer)
{
}

static void run_until(struct scenario *scenario, int64_t end_ns)
{
    struct run *run = &scenario->world.run;
    loop_timer_start_at_ns(run->loop, &scenario->alarm, end_ns);
    while (!run->failure.code && deadline_is_set(&scenario->alarm.deadline))
        loop_turn(run->loop, -1);
}

static void on_input(struct loop_watch *watch)
{
    struct scenario *scenario = CONTAINER_OF(watch, struct scenario, input);
    char byte;
    if (read(STDIN_FILENO, &byte, 1) == 1)
        scenario->steps_allowed += byte == '\n';
    else
        run_fail(&scenario->world.run, "--step needs a line for each stage, and standard input has ended");
}

/* False if the run has failed. */
static bool announce(struct scenario *scenario, const char *stage, const struct phase *phase)
{
    struct run *run = &scenario->world.run;
    if (!run->failure.code)
        report_stage(run, stage, phase);
    if (run->failure.code || !run->options->step)
        return !run->failure.code;
    int rc = loop_watch_start(run->loop, &scenario->input, STDIN_FILENO);
    if (rc < 0)
        run_fail(run, "--step cannot wait for standard input: %s", strerror(-rc));
    while (!run->failure.code && scenario->steps_allowed == 0)
        loop_turn(run->loop, -1);
    loop_watch_cancel(run->loop, &scenario->input);
    scenario->steps_allowed = 0;
    return !run->failure.code;
}

/* Returns how much of its work remains. */
static int64_t run_stage(struct scenario *scenario, const struct stage *stage)
{
    struct world *world = &scenario->world;
    struct run *run = &world->run;
    if (!announce(scenario, stage->name, NULL))
        return 0;
    enum impatience impatience = run->options->patience_ms ? stage->impatience : FAILS_AT_TIMEOUT;
    int64_t limit_ms =
        impatience == ENDS_WITH_PATIENCE ? run->options->patience_ms : run->options->timeout_ms;
    struct stage_record record = {.name = stage->name, .start = report_sample(run)};
    if (stage->start)
        stage->start(world);
    while (stage->remaining && !run->failure.code && (record.remaining = stage->remaining(world)) > 0 &&
           clock_monotonic_ns() < record.start.at_ns + limit_ms * NS_PER_MS)
        run_until(scenario, clock_monotonic_ns() + stage->check_ms * NS_PER_MS);
    if (record.remaining > 0 && impatience == FAILS_AT_TIMEOUT)
        run_fail(run, "%s timed out after %" PRId64 " ms; %s: %" PRId64, stage->name, limit_ms,
                 stage->what_remains, record.remaining);
    record.end = report_sample(run);
    report_add_stage(run, scenario->stages, &record);
    return record.remaining;
}

static void drain(struct scenario *scenario)
{
    if (run_stage(scenario, &stage_drain) > 0)
        apps_each(scenario->world.apps, master_give_up);
}

static void fill(struct scenario *scenario, int64_t containers_per_node)
{
    struct world *world = &scenario->world;
    const struct options *options = world->run.options;
    world->containers_per_node = containers_per_node;
    scenario->between.beat_every = options->setup_beat_every;
    run_stage(scenario, &stage_fill);
    if (apps_unsubmitted(world->apps) > 0)
        run_stage(scenario, &stage_accept);
    if (options_masters(options) > options->apps)
        run_stage(scenario, &stage_block);
}

static void ask(struct pace *pace, int64_t due_ns)
{
    struct world *world = &CONTAINER_OF(pace, struct scenario, asks)->world;
    const struct run *run = &world->run;
    struct want want = want_task(run->options, run->phase, pace->turn);
    master_ask(apps_master(world->apps, pace->turn), &want, run->phase->ask_size ?: run->options->ask_size,
               due_ns);
}

static void turn_over(struct pace *pace, UNUSED int64_t due_ns)
{
    nodes_end_oldest(CONTAINER_OF(pace, struct scenario, turnover)->world.nodes, pace->turn);
}

static void run_phase(struct scenario *scenario, const struct phase *phase, struct phase_record *record)
{
    struct world *world = &scenario->world;
    struct run *run = &world->run;
    scenario->between.short_heartbeats = phase->short_heartbeats;
    if (phase->containers_per_node) {
        drain(scenario);
        fill(scenario, phase->containers_per_node);
    }
    scenario->between.beat_every = phase->beat_every;
    if (!announce(scenario, "phase", phase))
        return;
    run->phase = phase;
    run->tally = &record->tally;
    record->start = report_sample(run);
    pace_start(&scenario->asks, phase->asks_per_second, record->start.at_ns);
    pace_start(&scenario->turnover, phase->turnover_per_second, record->start.at_ns);
    listing_start(&world->listing);
    run_until(scenario, record->start.at_ns + phase->ms * NS_PER_MS);
    record->end = report_sample(run);
    record->nodes = nodes_census(world->nodes);
    record->masters = apps_census(world->apps);
    run->phase = &scenario->between;
    run->tally = &scenario->total;
}

static void set_up(struct scenario *scenario)
{
    struct world *world = &scenario->world;
    run_expect_nodes(&world->run, world->client, 0, "before fake ones join");
    scenario->between.beat_every = world->run.options->setup_beat_every;
    run_stage(scenario, &stage_register);
    if (world->run.options->refresh_queues)
        run_stage(scenario, &stage_refresh);
    run_stage(scenario, &stage_submit);
    fill(scenario, world->run.options->containers_per_node);
}

static void wind_up(struct scenario *scenario)
{
    struct world *world = &scenario->world;
    const struct options *options = world->run.options;
    drain(scenario);
    scenario->between.beat_every = options->setup_beat_every;
    run_expect_nodes(&world->run, world->client, options->nodes, "after the load");
    int64_t started = options_apps(options, BLOCKED_ACCEPTED) > 0 ? stage_accept.remaining(world) : 0;
    if (started != 0)
        run_fail(&world->run, "%" PRId64 " applications that were to stay ACCEPTED did not", started);
    if (options->skip_teardown)
        return;
    run_stage(scenario, &stage_finish);
    run_stage(scenario, &stage_unregister);
}

static void play(struct scenario *scenario)
{
    struct run *run = &scenario->world.run;
    const struct options *options = run->options;
    if (options->echo)
        nodes_beat_unregistered(scenario->world.nodes);
    else
        set_up(scenario);
    for (size_t i = 0; i < options->phase_count; i++)
        run_phase(scenario, &options->phases[i], &scenario->phases[i]);
    if (!options->echo)
        wind_up(scenario);

    for (size_t i = 0; i < options->phase_count; i++)
        tally_merge(&scenario->total, &scenario->phases[i].tally);
    if (!run->failure.code)
        report_result(run, scenario->stages, scenario->phases, &scenario->total);
}

int scenario_run(const struct options *options, struct error *err)
{
    AUTO_FREE struct scenario *scenario =
        calloc(1, sizeof(*scenario) + options->phase_count * sizeof(struct phase_record));
    if (!scenario)
        return error_set(err, -ENOMEM, "out of memory");
    struct world *world = &scenario->world;
    struct run *run = &world->run;
    *run = (struct run){.options = options, .phase = &scenario->between, .tally = &scenario->total};
    /* While they fill the cluster, the applications poll at most 2,000 times a second between them. */
    scenario->between = (struct phase){.poll_ms = MAX(options->apps / 2, 100),
                                       .short_heartbeats = options->phases[0].short_heartbeats};
    scenario->alarm.on_due = on_alarm;
    scenario->input.on_readable = on_input;
    scenario->asks = (struct pace){.run = run, .act = ask};
    scenario->turnover = (struct pace){.run = run, .act = turn_over};
    int rc = loop_new(LOOP_AUTO, &run->loop, err);
    if (rc < 0)
        return rc;

    report_sample(run); /* A wrong --rm-pid should fail before any load. */
    scenario->stages = json_array();
    world->client = run_connect(run, RM_SERVICE_CLIENT, NULL);
    world->listing = (struct listing){.run = run, .client = world->client};
    world->nodes = nodes_new(run);
    world->apps = apps_new(run, world->nodes, world->client);
    if (!run->failure.code)
        play(scenario);

    apps_free(world->apps);
    nodes_free(world->nodes);
    rpc_client_free(world->client);
    json_decref(scenario->stages);
    loop_timer_cancel(run->loop, &scenario->alarm);
    pace_stop(&scenario->asks);
    pace_stop(&scenario->turnover);
    loop_free(run->loop);
    return run->failure.code ? error_set(err, run->failure.code, "%s", run->failure.text) : 0;
}
