/* Preemption, in rounds. A round finds starved applications, and for each container that one may claim, the
 * node where that costs least. The node is held for it, and the victims are doomed, which warns their AMs.
 * Each later round works the claim out again, pardoning whom it can, and ends the rest once the warning time
 * is over.
 *
 * A round is done in slices, so that it never stalls the caller. */
#include "scheduler/policy.h"

enum {
    VISITS_PER_SLICE = 1024,
    SLICE_GAP_MS = 2,
    VISITS_PER_SEARCH = 512,
    CHOICES_PER_SEARCH = 16, /* Nodes that would do without an AM. */
    APPS_PER_LEAF = 32,
    FAILURES_PER_LEAF = 4,
};

static bool is_enabled(const struct scheduler *s)
{
    return s->tree->preemption.is_enabled && s->policy->is_starved;
}

static bool may_claim(struct scheduler *s, const struct request *request)
{
    return request->claimed < request->wanted && s->policy->is_starved(s, request->seat);
}

/* Returns the share that this dooms, or -1 if the node cannot give one more. */
static int64_t claim_one(struct scheduler *s, struct hold *hold, bool marked_only)
{
    struct victims victims;
    hold_claim(hold, 1);
    if (victims_doom(s, hold->request, hold->node, hold->claimed, marked_only, &victims))
        return (int64_t)victims.toll.share;
    hold_claim(hold, -1);
    return -1;
}

/* Nobody is doomed here who has not had the full warning. */
static void review(struct scheduler *s, struct hold *hold)
{
    int32_t claimed = hold->claimed;
    hold_claim(hold, -claimed);
    LIST_EACH(container, &hold->node->containers, struct sched_container, on_node) {
        container->is_marked = container->is_doomed;
        container_doom(container, false);
    }
    while (is_enabled(s) && hold->claimed < claimed && may_claim(s, hold->request) &&
           request_accepts(hold->request, hold->node) && claim_one(s, hold, true) >= 0)
        continue;
    if (hold->claimed == 0)
        hold_drop(s, hold);
    else
        node_offer(s, hold->node, true);
}

/* False if the plan had no room for them all. */
static bool end_the_doomed(const struct scheduler *s, struct plan *plan)
{
    LIST_EACH(hold, &s->holds, struct hold, in_all) {
        if (hold->claimed == 0 || hold->kill_ms > s->round_ms)
            continue;
        LIST_EACH(container, &hold->node->containers, struct sched_container, on_node) {
            if (container->is_doomed && plan->preemption_count == plan->capacity)
                return false;
            if (container->is_doomed)
                plan->preemptions[plan->preemption_count++] = container;
        }
    }
    return true;
}

static bool is_cheaper(const struct toll *a, const struct toll *b)
{
    if (a->ams != b->ams)
        return a->ams < b->ams;
    if (a->share != b->share)
        return a->share < b->share;
    return a->containers != b->containers ? a->containers < b->containers
                                          : a->oldest_serial > b->oldest_serial;
}

/* A node that is held for another request without preemption is fair game. */
static bool is_available(const struct sched_node *node, const struct request *request)
{
    return !node->is_paused && (!node->hold || node->hold->claimed == 0) &&
           resource_fits(&request->fit, &node->capacity) && request_accepts(request, node);
}

/* Each search goes on where the last one stopped, so in time all nodes are seen. */
static struct sched_node *cheapest_node(struct scheduler *s, const struct request *request, int *visits)
{
    struct sched_partition *partition = request->seat->seat.partition;
    struct sched_node *best = NULL;
    struct toll best_toll = {0};
    struct victims victims;
    int choices = 0;
    seat_claim(request->seat, &request->key.size, 1);
    for (int i = MIN(partition->node_count, VISITS_PER_SEARCH); i > 0 && choices < CHOICES_PER_SEARCH;
         i--, --*visits) {
        struct sched_node *node = LIST_POP_ITEM(&partition->nodes, struct sched_node, in_round);
        list_append(&partition->nodes, &node->in_round);
        if (!is_available(node, request) || !victims_doom(s, request, node, 1, false, &victims))
            continue;
        struct toll toll = victims.toll;
        victims_pardon(&victims);
        /* There is room, so what it waits for is locality, and nobody dies for that. */
        if (toll.containers == 0 && !node->hold) {
            best = NULL;
            break;
        }
        choices += toll.ams == 0;
        if (!best || is_cheaper(&toll, &best_toll)) {
            best = node;
            best_toll = toll;
        }
    }
    seat_claim(request->seat, &request->key.size, -1);
    return best;
}

static bool spend(struct sched_partition *partition, int64_t share)
{
    if (share > 0)
        partition->round_budget -= MIN((uint64_t)share, partition->round_budget);
    return share >= 0;
}

/* Whether one more container can be had here without an AM, which another node might spare. */
static bool has_more_tasks_to_give(struct scheduler *s, struct hold *hold)
{
    struct victims victims;
    hold_claim(hold, 1);
    bool can =
        victims_doom(s, hold->request, hold->node, hold->claimed, false, &victims) && victims.toll.ams == 0;
    victims_pardon(&victims);
    hold_claim(hold, -1);
    return can;
}

static bool claim_node(struct scheduler *s, struct request *request, int *visits)
{
    struct sched_node *node = cheapest_node(s, request, visits);
    if (!node)
        return false;
    if (node->hold && node->hold->request != request)
        hold_drop(s, node->hold);
    struct hold *hold = node->hold ? node->hold : hold_add(s, request, node);
    if (!hold)
        return false;
    hold->kill_ms = s->round_ms + s->tree->preemption.warning_ms;
    if (!spend(node->partition, claim_one(s, hold, false))) {
        hold_drop(s, hold);
        return false;
    }
    /* A node has one hold, so take what else it has to give under the same warning. */
    while (node->partition->round_budget > 0 && may_claim(s, request) && has_more_tasks_to_give(s, hold))
        spend(node->partition, claim_one(s, hold, false));
    node_offer(s, node, true);
    return true;
}

/* False if nothing can be preempted for it in this round. */
static bool serve_app(struct scheduler *s, struct app_seat *app, int *visits)
{
    if (!s->policy->is_starved(s, app))
        return true;
    if (app->fruitless_round == s->round)
        return false;
    struct request *first = NULL;
    LIST_EACH(request, &app->wanting, struct request, in_wanting) {
        if (request->claimed < request->wanted && request->parking != PARKED_OVERSIZED &&
            (!first || request->key.priority < first->key.priority))
            first = request;
    }
    while (first && *visits > 0 && app->seat.partition->round_budget > 0 && may_claim(s, first)) {
        if (!claim_node(s, first, visits)) {
            app->fruitless_round = s->round;
            return false;
        }
    }
    return true;
}

/* No user fills more than half of the list. */
static int list_apps(const struct seat *user, struct app_seat **listed, int count)
{
    const struct bidder *app = lineup_first(&user->lineup, ALL_SIZES);
    for (int i = 0; app && i < APPS_PER_LEAF / 2 && count < APPS_PER_LEAF;
         i++, app = lineup_next(app, ALL_SIZES))
        listed[count++] = as_app(CONTAINER_OF(app, struct seat, bidder));
    return count;
}

static void serve_leaf(struct scheduler *s, const struct seat *leaf, int *visits)
{
    int apps = 0, failures = 0;
    /* Claims change no rank, but a hold that gives way wakes others, so the applications are listed first. */
    struct app_seat *listed[APPS_PER_LEAF];
    for (const struct bidder *user = lineup_first(&leaf->lineup, ALL_SIZES); user && apps < APPS_PER_LEAF;
         user = lineup_next(user, ALL_SIZES))
        apps = list_apps(CONTAINER_OF(user, struct seat, bidder), listed, apps);
    /* A user at the limit can still trade between their own applications. */
    LIST_EACH(user, &as_queue(leaf)->limited_users, struct user_seat, in_limited) {
        if (as_queue(leaf)->queue->spec->preempts_within)
            apps = list_apps(&user->seat, listed, apps);
    }
    for (int i = 0; i < apps && failures < FAILURES_PER_LEAF; i++)
        failures += !serve_app(s, listed[i], visits);
}

static void serve_partition(struct scheduler *s, struct sched_partition *partition, int *visits)
{
    /* Holders are out of the lineups, and are the likeliest to be starved. */
    requests_wake_parked(s, partition, PARKED_HOLDING, NULL, NULL);
    for (size_t i = 0; i<s->queue_count && * visits> 0; i++) {
        const struct seat *seat = seat_in(s->queues[i]->seats, partition);
        if (spec_is_leaf(s->queues[i]->spec) && seat->standing.pending_containers > 0)
            serve_leaf(s, seat, visits);
    }
    /* So are those that are confined to places, or shun all that has room. */
    const enum parking out_of_flow[] = {PARKED_FOR_PLACES, PARKED_PICKY, PARKED_CROWDED};
    for (size_t p = 0; p < ARRAY_LEN(out_of_flow); p++) {
        struct app_seat *listed[APPS_PER_LEAF];
        int apps = 0;
        LIST_EACH(request, &partition->parked[out_of_flow[p]], struct request, in_parking) {
            if (apps == APPS_PER_LEAF)
                break;
            if (!deadline_is_set(&request->delay_end))
                listed[apps++] = request->seat;
        }
        for (int i = 0; i < apps; i++)
            serve_app(s, listed[i], visits);
    }
}

static void open_round(struct scheduler *s)
{
    const struct preemption_spec *spec = &s->tree->preemption;
    s->round++;
    s->round_ms = s->now_ms;
    s->round_is_open = true;
    EACH_PARTITION(partition, s)
        partition->round_budget = s->tree->kind == SCHEDULER_CAPACITY
                                      ? (uint64_t)MAX(scale(SHARE_WHOLE, spec->per_round, MILLION), 1)
                                      : UINT64_MAX;
    LIST_EACH(hold, &s->holds, struct hold, in_all) {
        if (hold->claimed > 0)
            review(s, hold);
    }
}

void preemption_run(struct scheduler *s, struct plan *plan)
{
    if (s->now_ms < preemption_next_ms(s))
        return;
    if (!s->round_is_open)
        open_round(s);
    size_t before = plan->preemption_count;
    s->next_round_ms = s->now_ms;
    /* The caller ends those first, and the room that they leave may be all that was wanted. */
    if (!end_the_doomed(s, plan) || plan->preemption_count > before)
        return;
    int visits = VISITS_PER_SLICE;
    EACH_PARTITION(partition, s) {
        if (is_enabled(s))
            serve_partition(s, partition, &visits);
    }
    s->round_is_open = visits <= 0;
    s->next_round_ms =
        s->round_is_open ? s->now_ms + SLICE_GAP_MS : s->round_ms + MAX(s->tree->preemption.interval_ms, 1);
}

int64_t preemption_next_ms(const struct scheduler *s)
{
    bool has_work = s->round_is_open;
    EACH_PARTITION(partition, s) {
        const struct seat *root = &partition->root->seat;
        has_work |= root->claimed.amount[RESOURCE_MEMORY] > 0 ||
                    (is_enabled(s) && root->standing.pending_containers > 0);
    }
    return has_work ? s->next_round_ms : INT64_MAX;
}
