/* Whether one tree may replace another while applications run. */
#include "common/queues/capacity.h"

#include <errno.h>

struct refresh {
    struct reader next;
    const struct queue_tree *running;
    queue_test_fn *has_apps;
    void *context;
};

static bool is_busy(const struct refresh *refresh, const struct queue_spec *queue)
{
    return refresh->has_apps(refresh->context, queue->path);
}

static void refuse(const struct refresh *refresh, const struct queue_spec *queue, const char *reason)
{
    const struct queue_tree *next = refresh->next.tree;
    const struct queue_spec *now = tree_nearest(next, queue->path);
    if (next->kind == SCHEDULER_CAPACITY)
        key_error(&refresh->next, capacity_key(next, now, "queues").text, "%s %s", queue->path, reason);
    else
        problems_add(refresh->next.problems, SEVERITY_ERROR, next->detail->file, now->detail->fair.line,
                     "%s %s", queue->path, reason);
}

static void check_capacity_queue(const struct refresh *refresh, const struct queue_spec *old,
                                 const struct queue_spec *now)
{
    const struct reader *r = &refresh->next;
    if (!old->is_parent && now->is_parent && !old->is_stopped && !now->is_stopped && !old->is_dynamic)
        refuse(refresh, old, "cannot become a parent until it is STOPPED");
    if (old->is_parent && old->detail->capacity.is_managed != now->detail->capacity.is_managed)
        key_error(r, capacity_key(r->tree, now, MANAGED "enabled").text,
                  "this cannot change for the running parent %s", old->path);
    /* Running AMs were told the old maximum, and may still ask for it. */
    if (!old->is_parent && !now->is_parent &&
        !resource_fits(&old->maximum_allocation, &now->maximum_allocation))
        key_error(r, queue_limit_key(r->tree, now, LIMIT_MAXIMUM_ALLOCATION, NULL, NULL).text,
                  "the maximum allocation of %s cannot fall from %s without a restart", old->path,
                  resource_text(&r->tree->types, &old->maximum_allocation).text);
}

static void check_kept(const struct refresh *refresh, const struct queue_spec *old,
                       const struct queue_spec *now)
{
    if (!old->is_parent && now->is_parent && is_busy(refresh, old))
        refuse(refresh, old, "cannot become a parent while it has applications");
    else if (refresh->running->kind == SCHEDULER_CAPACITY)
        check_capacity_queue(refresh, old, now);
}

static void check_removed_from_capacity(const struct refresh *refresh, const struct queue_spec *old)
{
    const char *state = key_text(&refresh->next, key_printf(CAPACITY "%s.state", old->path).text, "");
    if (is_busy(refresh, old))
        refuse(refresh, old, "cannot be removed while it has applications");
    else if (!old->is_stopped && strcasecmp(state, "STOPPED") != 0)
        refuse(refresh, old, "cannot be removed until it is STOPPED");
}

static int carry_over(const struct refresh *refresh, const struct queue_spec *old)
{
    struct queue_tree *next = refresh->next.tree;
    struct queue_spec *parent = tree_at(next, old->parent->path);
    bool has_place = parent && parent->is_parent;
    if (!is_busy(refresh, old) &&
        (!old->is_dynamic || !has_place || tree_check_creatable(next, old->path, NULL) < 0))
        return 0;
    if (has_place)
        return tree_add_dynamic(next, parent, old->name, old->is_parent, refresh->next.problems) ? 0
                                                                                                 : -ENOMEM;
    refuse(refresh, old, "has applications, so the queue above it must stay a parent");
    return 0;
}

static bool same_types(const struct resource_types *a, const struct resource_types *b)
{
    for (int i = 0; i < MIN(a->count, b->count); i++)
        if (!text_is(a->type[i].name, b->type[i].name) || !text_is(a->type[i].units, b->type[i].units))
            return false;
    return a->count == b->count;
}

int queue_tree_succeed(struct queue_tree *next, const struct queue_tree *running, queue_test_fn *has_apps,
                       void *context, struct problems *problems)
{
    const struct refresh refresh = {{.tree = next, .problems = problems}, running, has_apps, context};
    const char *fixed = next->kind != running->kind                  ? "yarn.resourcemanager.scheduler.class"
                        : next->memory_only != running->memory_only  ? CAPACITY "resource-calculator"
                        : !same_types(&next->types, &running->types) ? "yarn.resource-types"
                                                                     : NULL;
    if (fixed) {
        key_error(&refresh.next, fixed, "what this selects cannot change without a restart");
        return -EINVAL;
    }
    size_t refusals_before = problems->refusals;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < running->queue_count; i++) {
        const struct queue_spec *old = running->queues[i], *now = tree_at(next, old->path);
        if (now)
            check_kept(&refresh, old, now);
        else if (running->kind == SCHEDULER_CAPACITY && !old->is_dynamic)
            check_removed_from_capacity(&refresh, old);
        else
            rc = carry_over(&refresh, old);
    }
    next->detail->count_before_create = next->queue_count;
    return rc == 0 && problems->refusals > refusals_before ? -EINVAL : rc;
}
