#include "tools/profile/events.h"

#include <string.h>

/* What is not a call has only the one stage. */
static const struct spread *whole_of(const struct event_times *event)
{
    bool is_call = spread_count(&event->stages[STAGE_TOTAL]) > 0;
    return &event->stages[is_call ? STAGE_TOTAL : STAGE_DECIDE];
}

static int costlier_first(const void *a, const void *b)
{
    const struct event_times *x = a, *y = b;
    __u64 first = whole_of(x)->sum, second = whole_of(y)->sum;
    return first != second ? (first < second) - (first > second) : strcmp(x->name, y->name);
}

size_t events_sort(struct event_times *events, size_t count)
{
    qsort(events, count, sizeof(*events), costlier_first);
    while (count > 0 && spread_count(whole_of(&events[count - 1])) == 0)
        count--;
    return count;
}

int events_print(const struct event_times *events, size_t count, struct error *err)
{
    AUTO_GRID struct grid grid;
    grid_init(&grid, "EVENT|STAGE|" SPREAD_HEADINGS);
    for (const struct event_times *event = events; event < events + count; event++) {
        const char *name = event->name;
        for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
            if (spread_count(&event->stages[stage]) == 0)
                continue;
            grid_text(&grid, name);
            grid_text(&grid, stage_name(stage));
            spread_cells(&grid, &event->stages[stage], nanoseconds_text);
            name = " ";
        }
    }
    return grid_print(&grid, stdout, err);
}

json_t *events_json(const struct event_times *events, size_t count)
{
    json_t *list = json_array();
    for (const struct event_times *event = events; event < events + count; event++) {
        json_t *item = json_pack("{so}", "name", json_text(event->name));
        int rc = 0;
        for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
            char key[32];
            snprintf(key, sizeof(key), "%s_ns", stage_name(stage));
            rc |= json_object_set_new(item, key, spread_json(&event->stages[stage]));
        }
        if (rc < 0)
            json_decref(item);
        json_push(&list, rc < 0 ? NULL : item);
    }
    return list;
}

int stats_fetch(const struct session *session, const Pb__GetStatsResponse **stats, struct error *err)
{
    Pb__GetStatsRequest request = PB__GET_STATS_REQUEST__INIT;
    return session_call(session, SESSION_HEDDLE, "getStats", &request.base,
                        &pb__get_stats_response__descriptor, session->arena, stats, err);
}
