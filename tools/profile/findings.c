#include "tools/profile/findings.h"

#include <string.h>

#include "tools/profile/events.h"

struct cpu_wait {
    struct profile_name thread;
    struct spread ns;
};

struct findings {
    struct event_times events[PROFILE_NAMES_MAX];
    struct cpu_wait waits[PROFILE_NAMES_MAX];
    struct profile_step slowest[PROFILE_SLOWEST];
    size_t event_count, wait_count, slowest_count;
};

static int by_thread(const void *a, const void *b)
{
    return strcmp(((const struct cpu_wait *)a)->thread.text, ((const struct cpu_wait *)b)->thread.text);
}

static struct findings *gather(const struct profile_probe *probe, struct arena *arena)
{
    struct findings *found = ARENA_NEW(arena, struct findings);
    if (!found)
        return NULL;
    struct profile_name name = {0};
    struct profile_stages stages;
    while (found->event_count < PROFILE_NAMES_MAX && profile_probe_next_event(probe, &name, &stages)) {
        struct event_times *event = &found->events[found->event_count++];
        if (!(event->name = arena_strdup(arena, name.text)))
            return NULL;
        memcpy(event->stages, stages.of, sizeof(event->stages));
    }
    found->event_count = events_sort(found->events, found->event_count);
    struct cpu_wait wait = {0};
    while (found->wait_count < PROFILE_NAMES_MAX &&
           profile_probe_next_cpu_wait(probe, &wait.thread, &wait.ns))
        found->waits[found->wait_count++] = wait;
    qsort(found->waits, found->wait_count, sizeof(wait), by_thread);
    found->slowest_count = profile_probe_slowest(probe, found->slowest);
    return found;
}

static struct id_text app_of(const struct profile_step *step)
{
    struct app_id id = {step->app_cluster_ms, step->app_number};
    return id.number != 0 ? app_id_text(id) : (struct id_text){""};
}

static int print_json(const struct findings *found, pid_t pid, double seconds, struct error *err)
{
    json_t *slowest = json_array(), *waits = json_array();
    for (const struct profile_step *step = found->slowest; step < found->slowest + found->slowest_count;
         step++)
        json_push(&slowest,
                  json_pack("{sI sI so so so si}", "ns", (json_int_t)step->ns, "cpu_wait_ns",
                            (json_int_t)step->cpu_wait_ns, "event", json_text(step->event.text),
                            "application", step->app_number ? json_text(app_of(step).text) : json_null(),
                            "queue", step->queue[0] ? json_text(step->queue) : json_null(), "grants",
                            step->grants));
    for (const struct cpu_wait *wait = found->waits; wait < found->waits + found->wait_count; wait++)
        json_push(&waits, json_pack("{so so}", "thread", json_text(wait->thread.text), "wait_ns",
                                    spread_json(&wait->ns)));
    return json_print(json_pack("{si sf so so so}", "pid", pid, "seconds", seconds, "events",
                                events_json(found->events, found->event_count), "slowest", slowest,
                                "cpu_waits", waits),
                      err);
}

static void draw_stages(const struct findings *found)
{
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
        struct spread sum = {0};
        for (size_t i = 0; i < found->event_count; i++)
            spread_merge(&sum, &found->events[i].stages[stage]);
        if (spread_count(&sum) == 0)
            continue;
        printf("%s, over all events\n", stage_name(stage));
        spread_draw(&sum, nanoseconds_text, stdout);
        putchar('\n');
    }
}

static int print_slowest(const struct findings *found, struct error *err)
{
    AUTO_GRID struct grid grid;
    grid_init(&grid, ">TIME|>WITHOUT A CPU|EVENT|>GRANTS|APPLICATION|QUEUE");
    for (const struct profile_step *step = found->slowest; step < found->slowest + found->slowest_count;
         step++) {
        grid_text(&grid, nanoseconds_text(step->ns).text);
        grid_text(&grid, step->cpu_wait_ns > 0 ? nanoseconds_text(step->cpu_wait_ns).text : "");
        grid_text(&grid, step->event.text);
        grid_printf(&grid, "%d", step->grants);
        grid_text(&grid, app_of(step).text);
        grid_text(&grid, step->queue);
    }
    puts("\nThe slowest decisions");
    return grid_print(&grid, stdout, err);
}

static int print_waits(const struct findings *found, struct error *err)
{
    struct spread sum = {0};
    AUTO_GRID struct grid grid;
    grid_init(&grid, "THREADS|" SPREAD_HEADINGS "|>IN ALL");
    for (const struct cpu_wait *wait = found->waits; wait < found->waits + found->wait_count; wait++) {
        grid_text(&grid, wait->thread.text);
        spread_cells(&grid, &wait->ns, nanoseconds_text);
        grid_text(&grid, nanoseconds_text(wait->ns.sum).text);
        spread_merge(&sum, &wait->ns);
    }
    puts("\nWaits for a CPU");
    spread_draw(&sum, nanoseconds_text, stdout);
    putchar('\n');
    return grid_print(&grid, stdout, err);
}

int findings_print(const struct profile_probe *probe, pid_t pid, double seconds, bool as_json,
                   struct arena *arena, struct error *err)
{
    const struct findings *found = gather(probe, arena);
    if (!found)
        return error_sys(err, -ENOMEM, "read the figures");
    if (as_json)
        return print_json(found, pid, seconds, err);
    if (found->event_count == 0) {
        printf("The ResourceManager did nothing in %.1f s.\n", seconds);
        return 0;
    }
    draw_stages(found);
    int rc = events_print(found->events, found->event_count, err);
    if (rc == 0)
        rc = print_slowest(found, err);
    return rc < 0 ? rc : print_waits(found, err);
}
