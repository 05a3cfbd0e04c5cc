/* Except in a `work` step, nothing here runs by the clock. Nodes heartbeat and applications poll in rounds,
 * one call at a time, so a script gives each ResourceManager the same history however fast it is. */
#include "perf/load/script/play.h"

#include <errno.h>
#include <inttypes.h>

#include "common/clock.h"
#include "perf/load/client.h"
#include "perf/load/report.h"
#include "perf/load/script/actor.h"

enum { QUIET_ROUNDS = 3, POLLS_PER_HEARTBEAT = 4 };

struct player {
    struct cast cast;
    struct rpc_client *client;
    struct actor *actors;
    int64_t submitted, registered;
    struct tally tally;
};

static bool is_going(const struct player *player)
{
    return !player->cast.run.failure.code;
}

static void pause_until(struct player *player, int64_t end_ms)
{
    for (int64_t left_ms; is_going(player) && (left_ms = end_ms - clock_monotonic_ms()) > 0;)
        loop_turn(player->cast.run.loop, left_ms);
}

static void poll_all(struct player *player)
{
    for (int64_t i = 0; i < player->submitted; i++)
        actor_poll(&player->actors[i]);
}

/* Goes on until several rounds in a row, each of which the scheduler has seen in full, change nothing. */
static void settle(struct player *player)
{
    struct cast *cast = &player->cast;
    const struct options *options = cast->run.options;
    int64_t deadline_ms = clock_monotonic_ms() + options->timeout_ms;
    for (int quiet = 0; quiet < QUIET_ROUNDS && is_going(player);) {
        int64_t before = cast->changes;
        /* Stock's Fair Scheduler works out demands on a timer. */
        if (quiet == 0)
            pause_until(player, clock_monotonic_ms() + options->heartbeat_ms);
        nodes_beat_in_turn(cast->nodes, cast->script.beat_order);
        client_flush(&cast->run, player->client);
        poll_all(player);
        quiet = cast->changes == before ? quiet + 1 : 0;
        if (clock_monotonic_ms() > deadline_ms)
            run_fail(&cast->run, "the allocation did not settle in %" PRId64 " ms", options->timeout_ms);
    }
}

/* For a step that may have let applications in. */
static void admit_and_settle(struct player *player)
{
    client_flush(&player->cast.run, player->client);
    for (int64_t i = 0; i < player->submitted; i++)
        actor_show_demand(&player->actors[i]);
    settle(player);
}

static void work(struct player *player, const struct step *step)
{
    struct cast *cast = &player->cast;
    const struct options *options = cast->run.options;
    int64_t start_ms = clock_monotonic_ms(), next = 0;
    cast->tasks_left = step->count;
    nodes_set_beating(cast->nodes, true);
    while (cast->tasks_left > 0 && is_going(player)) {
        int64_t now_ms = clock_monotonic_ms();
        for (; next < step->count && start_ms + step->tasks[next].at_ms <= now_ms; next++)
            actor_add_task(&player->actors[step->tasks[next].app], &step->tasks[next]);
        poll_all(player);
        if (now_ms > start_ms + step->tasks[step->count - 1].at_ms + options->timeout_ms)
            run_fail(&cast->run, "work timed out; tasks not ended: %" PRId64, cast->tasks_left);
        pause_until(player, now_ms + options->heartbeat_ms / POLLS_PER_HEARTBEAT);
    }
    nodes_set_beating(cast->nodes, false);
    cast->work_ms += clock_monotonic_ms() - start_ms;
}

static void report(struct player *player)
{
    struct cast *cast = &player->cast;
    json_t *apps = json_array();
    for (const struct actor *actor = player->actors; actor < player->actors + player->submitted; actor++) {
        const int64_t *held = actor->held_size.amount;
        json_t *app =
            json_pack("{s:s, s:s, s:I, s:I, s:I}", "queue", actor->spec->queue, "user", actor->spec->user,
                      "containers", (json_int_t)actor->held_count, "mb", (json_int_t)held[RESOURCE_MEMORY],
                      "vcores", (json_int_t)held[RESOURCE_VCORES]);
        if (json_array_append_new(apps, app) < 0)
            run_fail(&cast->run, "out of memory");
    }
    report_line(&cast->run,
                json_pack("{s:s, s:o, s:I, s:I, s:I, s:I}", "stage", "report", "apps", apps, "tasks",
                          (json_int_t)cast->tasks_placed, "node_local", (json_int_t)cast->node_local,
                          "rack_local", (json_int_t)cast->rack_local, "work_ms", (json_int_t)cast->work_ms));
}

static void change_app(struct player *player, const struct step *step)
{
    struct actor *actor = &player->actors[step->app];
    if (step->kind == STEP_ASK) {
        actor_ask(actor, step->count);
    } else if (step->kind == STEP_RELEASE) {
        actor_release(actor, step->count);
    } else if (step->kind == STEP_TURN_OVER) {
        actor_ask(actor, actor_release(actor, step->count));
    } else {
        actor_ask(actor, -actor->wanted);
        actor_release(actor, actor->held_count);
    }
    actor_poll(actor);
    settle(player);
    if (step->kind == STEP_FINISH) {
        actor_finish(actor);
        admit_and_settle(player);
    }
}

static void play_step(struct player *player, const struct step *step)
{
    struct cast *cast = &player->cast;
    switch (step->kind) {
    case STEP_SUBMIT:
        for (int64_t i = 0; i < step->count && is_going(player); i++, player->submitted++) {
            actor_submit(&player->actors[player->submitted], cast, &cast->script.apps[player->submitted]);
            /* Age breaks ties, and stock keeps it in milliseconds. */
            client_flush(&cast->run, player->client);
            pause_until(player, clock_monotonic_ms() + 2);
        }
        admit_and_settle(player);
        break;
    case STEP_REGISTER:
        for (int64_t i = 0; i < step->count && is_going(player); i++)
            nodes_add(cast->nodes, &cast->script.nodes[player->registered++].size);
        admit_and_settle(player);
        break;
    case STEP_WORK:
        work(player, step);
        break;
    case STEP_REPORT:
        report(player);
        break;
    default:
        change_app(player, step);
    }
}

static void play(struct player *player)
{
    struct cast *cast = &player->cast;
    player->client = run_connect(&cast->run, RM_SERVICE_CLIENT, NULL);
    cast->nodes = nodes_new(&cast->run);
    run_expect_nodes(&cast->run, player->client, 0, "before fake ones join");
    for (int64_t i = 0; i < cast->script.step_count && is_going(player); i++)
        play_step(player, &cast->script.steps[i]);
    for (int64_t i = 0; i < player->submitted; i++)
        actor_fini(&player->actors[i]);
    nodes_free(cast->nodes);
    rpc_client_free(player->client);
}

int script_play(const struct options *options, struct error *err)
{
    static const struct phase as_stock = {0};
    AUTO_ARENA struct arena arena = {0};
    struct script script;
    int rc = script_read(options->script, &arena, &script, err);
    if (rc < 0)
        return rc;
    struct options sized = *options;
    sized.nodes = script.node_count;
    struct player *player = ARENA_NEW(&arena, struct player);
    struct actor *actors = ARENA_ARRAY(&arena, struct actor, (size_t)script.app_count);
    if (!player || !actors)
        return error_set(err, -ENOMEM, "out of memory");
    player->actors = actors;
    player->cast.script = script;
    struct run *run = &player->cast.run;
    *run = (struct run){.options = &sized, .phase = &as_stock, .tally = &player->tally};
    rc = loop_new(LOOP_AUTO, &run->loop, err);
    if (rc < 0)
        return rc;
    play(player);
    loop_free(run->loop);
    return run->failure.code ? error_set(err, run->failure.code, "%s", run->failure.text) : 0;
}
