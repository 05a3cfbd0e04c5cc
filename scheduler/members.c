/* Keeps applications and queues in their parents' lineups. */
#include <errno.h>

#include "scheduler/model.h"

/* Ranks are recomputed when the proportions of the cluster have drifted by one part in this many. */
enum { DRIFT_PARTS = 256 };

void member_join(struct scheduler *s, struct member *member, struct sched_queue *parent)
{
    member->parent = parent;
    member->bidder.serial = s->next_serial++;
}

static void refresh_one(const struct scheduler *s, struct member *member)
{
    size_set wanted = lineup_wants(&member->lineup);
    member->blocked &= wanted; /* A bit that nobody here wants may come to mean another size. */
    if (!member->parent)
        return;
    size_set wants = wanted & ~member->blocked;
    uint64_t rank = wants ? member->parent->policy->rank(&member->standing, &s->rank_basis) : 0;
    lineup_update(&member->parent->member.lineup, &member->bidder, rank, wants);
}

void member_refresh(struct scheduler *s, struct member *member)
{
    EACH_ANCESTOR(at, member)
        refresh_one(s, at);
}

static void unblock_apps(const struct scheduler *s, struct sched_queue *queue)
{
    struct sched_app *app;
    while ((app = LIST_POP_ITEM(&queue->limited, struct sched_app, in_limited))) {
        app->member.blocked = 0;
        refresh_one(s, &app->member);
    }
}

void queue_unblock(struct scheduler *s, struct sched_queue *leaf)
{
    unblock_apps(s, leaf);
    EACH_ANCESTOR(at, &leaf->member)
        at->blocked = 0;
}

static void refresh_subtree(const struct scheduler *s, struct sched_queue *queue)
{
    LIST_EACH(child, &queue->queues, struct sched_queue, member.in_parent)
        refresh_subtree(s, child);
    LIST_EACH(app, &queue->apps, struct sched_app, member.in_parent)
        refresh_one(s, &app->member);
    refresh_one(s, &queue->member);
}

/* An order by share depends only on the proportions of the cluster, which one more node of the usual kind
 * leaves as they are. So while a large cluster grows, its members are ranked again only a few times. */
static bool basis_holds(const struct resource *basis, const struct resource *capacity)
{
    int64_t old_memory = basis->amount[RESOURCE_MEMORY], new_memory = capacity->amount[RESOURCE_MEMORY];
    if (old_memory == 0 || new_memory / 2 >= old_memory || old_memory / 2 >= new_memory)
        return false;
    for (int i = RESOURCE_VCORES; i < RESOURCE_MAX; i++) {
        __int128 before = (__int128)basis->amount[i] * new_memory,
                 now = (__int128)capacity->amount[i] * old_memory;
        if (MAX(before, now) - MIN(before, now) > before / DRIFT_PARTS)
            return false;
    }
    return true;
}

void members_follow_capacity(struct scheduler *s)
{
    if (basis_holds(&s->rank_basis, &s->capacity))
        return;
    s->rank_basis = s->capacity;
    refresh_subtree(s, s->root);
}

static void count_app(struct sched_queue *queue, int32_t change)
{
    for (; queue; queue = queue->member.parent)
        queue->app_count += change;
}

int scheduler_app_add(struct scheduler *s, struct sched_queue *queue, int32_t priority, void *owner,
                      struct sched_app **app)
{
    if (!scheduler_queue_view(queue).is_leaf)
        return -EINVAL;
    struct sched_app *added = calloc(1, sizeof(*added));
    if (!added)
        return -ENOMEM;
    added->owner = owner;
    added->member.standing.weight = WEIGHT_ONE;
    added->member.standing.priority = priority;
    member_join(s, &added->member, queue);
    list_append(&queue->apps, &added->member.in_parent);
    count_app(queue, 1);
    *app = added;
    return 0;
}

void scheduler_app_remove(struct scheduler *s, struct sched_app *app)
{
    scheduler_app_withdraw(s, app);
    count_app(app->member.parent, -1);
    list_remove(&app->member.in_parent);
    list_remove(&app->in_limited);
    table_fini(&app->requests);
    free(app);
}

struct app_view scheduler_app_view(const struct sched_app *app)
{
    return (struct app_view){&app->member.standing,
                             app->requests.count + app->preference_count + app->blacklist.count};
}
