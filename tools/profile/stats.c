/* heddle stats */
#include <string.h>

#include "common/clock.h"
#include "tools/cli/text.h"
#include "tools/profile/events.h"

struct ring_depths {
    const char *name;
    struct spread depths;
};

struct stats {
    const Pb__GetStatsResponse *wire;
    struct event_times *events;
    size_t event_count;
    struct ring_depths *rings;
    struct spread steps;
};

static struct spread spread_from_wire(const Pb__Histogram *wire)
{
    struct spread spread = {.sum = wire ? wire->sum : 0, .max = wire ? wire->max : 0};
    for (size_t i = 0; wire && i < MIN(wire->n_floors, wire->n_counts); i++)
        spread.buckets[spread_bucket(wire->floors[i])] += wire->counts[i];
    return spread;
}

static const Pb__Histogram *histogram_named(Pb__Histogram *const *list, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(text_or_empty(list[i]->name), name) == 0)
            return list[i];
    return NULL;
}

static const Pb__Histogram *stage_of(const Pb__GetStatsResponse *wire, const char *event, enum stage stage)
{
    for (size_t i = 0; i < wire->n_events; i++)
        if (strcmp(text_or_empty(wire->events[i]->name), event) == 0)
            return histogram_named(wire->events[i]->stages, wire->events[i]->n_stages, stage_name(stage));
    return NULL;
}

static struct spread growth(const Pb__Histogram *before, const Pb__Histogram *after)
{
    struct spread earlier = spread_from_wire(before), spread = spread_from_wire(after);
    spread_subtract(&spread, &earlier);
    return spread;
}

static int compare(const Pb__GetStatsResponse *before, const Pb__GetStatsResponse *after, struct arena *arena,
                   struct stats *stats)
{
    *stats = (struct stats){
        .wire = after,
        .events = ARENA_ARRAY(arena, struct event_times, after->n_events),
        .rings = ARENA_ARRAY(arena, struct ring_depths, after->n_ring_depths),
        .steps = growth(before->steps, after->steps),
    };
    if (!stats->events || !stats->rings)
        return -ENOMEM;
    for (size_t i = 0; i < after->n_events; i++) {
        const char *name = stats->events[i].name = text_or_empty(after->events[i]->name);
        for (unsigned stage = 0; stage < STAGE_COUNT; stage++)
            stats->events[i].stages[stage] =
                growth(stage_of(before, name, stage), stage_of(after, name, stage));
    }
    stats->event_count = events_sort(stats->events, after->n_events);
    for (size_t i = 0; i < after->n_ring_depths; i++) {
        const char *name = stats->rings[i].name = text_or_empty(after->ring_depths[i]->name);
        stats->rings[i].depths =
            growth(histogram_named(before->ring_depths, before->n_ring_depths, name), after->ring_depths[i]);
    }
    return 0;
}

static int print_json(const struct stats *stats, struct error *err)
{
    const Pb__GetStatsResponse *wire = stats->wire;
    json_t *rings = json_array();
    for (size_t i = 0; i < wire->n_ring_depths; i++)
        json_push(&rings, json_pack("{so so}", "name", json_text(stats->rings[i].name), "depth",
                                    spread_json(&stats->rings[i].depths)));
    return json_print(json_pack("{so so so s{sI so sI}}", "events",
                                events_json(stats->events, stats->event_count), "rings", rings, "steps_ns",
                                spread_json(&stats->steps), "longest_stall", "ns", (json_int_t)wire->stall_ns,
                                "event", json_text(wire->stall_event), "at_ms",
                                (json_int_t)wire->stall_at_ms),
                      err);
}

static int print_tables(const struct stats *stats, struct error *err)
{
    const Pb__GetStatsResponse *wire = stats->wire;
    AUTO_GRID struct grid grid;
    grid_init(&grid, "CORE|" SPREAD_HEADINGS);
    grid_text(&grid, "time of a step");
    spread_cells(&grid, &stats->steps, nanoseconds_text);
    for (size_t i = 0; i < wire->n_ring_depths; i++) {
        grid_printf(&grid, "depth of the ring of %s", stats->rings[i].name);
        spread_cells(&grid, &stats->rings[i].depths, count_text);
    }
    int rc = events_print(stats->events, stats->event_count, err);
    putchar('\n');
    if (rc < 0 || (rc = grid_print(&grid, stdout, err)) < 0 || wire->stall_ns == 0)
        return rc;
    AUTO_BUF struct buf event = {0};
    text_escape(&event, text_or_empty(wire->stall_event));
    printf("\nThe core's longest stall since its start: %s, in %s, %s ago.\n",
           nanoseconds_text(wire->stall_ns).text, buf_text(&event),
           duration_text(MAX(clock_wall_ms() - wire->stall_at_ms, 0)).text);
    return 0;
}

static int run(const struct args *args, struct error *err)
{
    static const Pb__GetStatsResponse at_start = PB__GET_STATS_RESPONSE__INIT;
    const Pb__GetStatsResponse *before = &at_start, *after;
    AUTO_SESSION struct session session = {0};
    int64_t seconds = 0;
    int rc = args_number(args, "--seconds", 1, 86400, &seconds, err);
    if (rc < 0 || (rc = session_open(&session, args, err)) < 0 ||
        (seconds > 0 && (rc = stats_fetch(&session, &before, err)) < 0))
        return rc;
    sleep((unsigned)seconds);
    if ((rc = stats_fetch(&session, &after, err)) < 0)
        return rc;
    if (seconds > 0 && before->started_ms != after->started_ms)
        return error_set(err, -ESTALE, "the ResourceManager was restarted meanwhile");
    struct stats stats;
    if ((rc = compare(before, after, args->arena, &stats)) < 0)
        return error_sys(err, rc, "read the figures");
    return args_value(args, "--json") ? print_json(&stats, err) : print_tables(&stats, err);
}

const struct command stats_command = {
    .name = "stats",
    .summary = "Show how long the ResourceManager's calls take, stage by stage",
    .details =
        "The ResourceManager always keeps these figures, so this needs no privilege and works from any\n"
        "host. P50 and P99 are within an eighth of the true values.\n",
    .examples = "  heddle stats\n"
                "  heddle stats --seconds 10\n"
                "  heddle stats --json | jq '.events[] | {name, p99: .total_ns.p99}'\n",
    .flags =
        (const struct flag[]){{"--seconds", "N", "Count the next N seconds, not all since the start", NULL},
                              {0}},
    .finds_cluster = true,
    .reports = true,
    .run = run,
};
