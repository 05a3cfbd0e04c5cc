/* Looks again at what no event announces: holds that have become useless, and AM shares, which also grow when
 * other queues use less. It runs only while somebody waits on them, and in slices. */
#include "scheduler/model.h"

enum { UPKEEP_MS = 1000, SLICE_GAP_MS = 1, HOLDS_PER_SLICE = 32, LEAVES_PER_SLICE = 64 };

static bool is_under_way(const struct scheduler *s)
{
    return !list_empty(&s->unkept_holds) || !list_empty(&s->unkept_leaves);
}

void upkeep_run(struct scheduler *s)
{
    if (s->now_ms < s->upkeep_ms)
        return;
    if (!is_under_way(s)) {
        links_move(&s->unkept_holds, &s->holds);
        links_move(&s->unkept_leaves, &s->starting_leaves);
        EACH_PARTITION(partition, s)
            requests_wake_parked(s, partition, PARKED_HOLDING, NULL, NULL);
    }
    for (int i = 0; i < HOLDS_PER_SLICE && !list_empty(&s->unkept_holds); i++) {
        struct hold *hold = LIST_POP_ITEM(&s->unkept_holds, struct hold, in_all);
        list_append(&s->holds, &hold->in_all);
        hold_upkeep(s, hold);
    }
    for (int i = 0; i < LEAVES_PER_SLICE && !list_empty(&s->unkept_leaves); i++) {
        struct queue_seat *leaf = LIST_POP_ITEM(&s->unkept_leaves, struct queue_seat, in_starting);
        list_append(&s->starting_leaves, &leaf->in_starting);
        leaf_touch(s, leaf, true);
    }
    s->upkeep_ms = is_under_way(s) ? s->now_ms + SLICE_GAP_MS : INT64_MAX;
}

void upkeep_hasten(struct scheduler *s)
{
    if (list_empty(&s->starting_leaves))
        return;
    links_move(&s->unkept_leaves, &s->starting_leaves);
    s->upkeep_ms = s->now_ms;
}

void upkeep_plan(struct scheduler *s)
{
    if (s->upkeep_ms != INT64_MAX)
        return;
    bool is_needed = !list_empty(&s->holds) || !list_empty(&s->starting_leaves);
    EACH_PARTITION(partition, s)
        is_needed |= partition->holder_count > 0;
    if (is_needed)
        s->upkeep_ms = s->now_ms + UPKEEP_MS;
}
