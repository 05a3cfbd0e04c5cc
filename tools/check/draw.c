#include "tools/check/draw.h"

#include <errno.h>
#include <math.h>

#include "common/queues/admit.h"
#include "common/queues/words.h"
#include "tools/cli/grid.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"

/* Stands for a total that is not known: larger than any absolute amount in a file. */
#define VAST INT64_C(100000000000)

/* The quotas of a vast cluster and of one twice its size, which together tell shares from fixed amounts. */
struct limits {
    const struct queue_tree *tree;
    struct resource cluster;
    struct quota *quotas, *doubled;
};

/* So many percent of the cluster, plus a fixed amount. */
struct limit {
    double percent, fixed;
};

static int limits_init(struct limits *limits, struct arena *arena, const struct queue_tree *tree,
                       const char *label, const struct resource *cluster)
{
    *limits = (struct limits){tree, *cluster, ARENA_ARRAY(arena, struct quota, tree->queue_count),
                              ARENA_ARRAY(arena, struct quota, tree->queue_count)};
    if (!limits->quotas || !limits->doubled)
        return -ENOMEM;
    struct resource size, doubled;
    for (int i = 0; i < RESOURCE_MAX; i++) {
        size.amount[i] = cluster->amount[i] ? cluster->amount[i] : VAST;
        doubled.amount[i] = cluster->amount[i] ? cluster->amount[i] : 2 * VAST;
    }
    queue_tree_quotas(tree, label, &size, limits->quotas);
    queue_tree_quotas(tree, label, &doubled, limits->doubled);
    return 0;
}

static double amount_in(const struct quota *quota, bool is_maximum, int type, int64_t total)
{
    return is_maximum ? (double)MIN(quota->maximum.amount[type], total)
                      : (double)quota->guarantee_milli.amount[type] / 1000;
}

static struct limit limit_of(const struct limits *limits, const struct queue_spec *queue, bool is_maximum,
                             int type)
{
    int64_t known = limits->cluster.amount[type];
    double once = amount_in(&limits->quotas[queue->index], is_maximum, type, known ? known : VAST);
    double twice = amount_in(&limits->doubled[queue->index], is_maximum, type, known ? known : 2 * VAST);
    struct limit limit = {100 * (twice - once) / VAST, 2 * once - twice};
    /* What rounding leaves of a pure share. */
    if (limit.percent > 0 && fabs(limit.fixed) <= 1)
        limit.fixed = 0;
    return limit;
}

/* Parents before their children, and each subtree together. NULL after the last. */
static const struct queue_spec *next_queue(const struct queue_spec *queue)
{
    if (queue->first_child)
        return queue->first_child;
    while (queue && !queue->next_sibling)
        queue = queue->parent;
    return queue ? queue->next_sibling : NULL;
}

const char *policy_name(enum scheduler_kind kind)
{
    static const char *const names[] = {[SCHEDULER_DRF] = "drf",
                                        [SCHEDULER_FIFO] = "fifo",
                                        [SCHEDULER_CAPACITY] = "capacity",
                                        [SCHEDULER_FAIR] = "fair"};
    return names[kind];
}

/* ---- For people ---- */

static void add_name(struct grid *grid, const struct queue_spec *queue)
{
    const struct queue_spec *line[QUEUE_PATH_MAX / 2];
    size_t depth = 0;
    for (const struct queue_spec *at = queue; at->parent; at = at->parent)
        line[depth++] = at;
    AUTO_BUF struct buf text = {0};
    while (depth-- > 0)
        buf_puts(&text, line[depth]->next_sibling ? depth ? "|  " : "|- " : depth ? "   " : "`- ");
    buf_puts(&text, queue->name);
    grid_text(grid, buf_text(&text));
}

static void put_limit(struct buf *text, const struct limits *limits, struct limit limit, int type)
{
    const char *name = limits->tree->types.type[type].name;
    buf_puts(text, text->len ? ", " : "");
    if (limit.percent > 0)
        buf_printf(text, "%.4g%%%s", limit.percent, limit.fixed < 0 ? " - " : limit.fixed > 0 ? " + " : "");
    if (limit.percent > 0 && limit.fixed == 0)
        buf_printf(text, " %s", type == RESOURCE_MEMORY ? "memory" : name);
    else if (type == RESOURCE_MEMORY)
        buf_puts(text, megabytes_text(llround(fabs(limit.fixed))).text);
    else
        buf_printf(text, "%.10g %s", round(fabs(limit.fixed) * 100) / 100, name);
}

static void add_limit(struct grid *grid, const struct limits *limits, const struct queue_spec *queue,
                      bool is_maximum)
{
    AUTO_BUF struct buf text = {0};
    struct limit memory = limit_of(limits, queue, is_maximum, RESOURCE_MEMORY);
    bool is_one_share = true;
    for (int type = 0; type < (limits->tree->memory_only ? 1 : limits->tree->types.count); type++) {
        struct limit limit = limit_of(limits, queue, is_maximum, type);
        is_one_share &= limit.fixed == 0 && fabs(limit.percent - memory.percent) < 1e-4;
        put_limit(&text, limits, limit, type);
    }
    if (is_one_share)
        grid_printf(grid, "%.4g%%", memory.percent);
    else
        grid_text(grid, buf_text(&text));
}

static void add_notes(struct grid *grid, const struct queue_tree *tree, const struct queue_spec *queue)
{
    AUTO_BUF struct buf text = {0};
    if (queue->is_stopped)
        buf_puts(&text, ", STOPPED");
    if (queue->is_parent && !queue->first_child)
        buf_puts(&text, ", parent");
    if (tree->preemption.is_enabled && !queue->is_preemptable)
        buf_puts(&text, ", not preempted");
    if (resource_compare(&queue->maximum_allocation, &tree->maximum_allocation) != 0)
        buf_printf(&text, ", containers up to %s",
                   resource_text(&tree->types, &queue->maximum_allocation).text);
    if (queue->default_label)
        buf_printf(&text, ", default label %s", queue->default_label);
    grid_text(grid, text.len ? buf_text(&text) + strlen(", ") : NULL);
}

static void add_number(struct grid *grid, bool applies, double number, const char *unit)
{
    if (applies)
        grid_printf(grid, "%g%s", number, unit);
    else
        grid_text(grid, NULL);
}

static void add_row(struct grid *grid, const struct limits *limits, const struct queue_spec *queue)
{
    static const char *const orderings[] = {[ORDER_FIFO] = "fifo",
                                            [ORDER_FAIR] = "fair",
                                            [ORDER_DRF] = "drf",
                                            [ORDER_UTILIZATION] = "utilization",
                                            [ORDER_PRIORITY_UTILIZATION] = "priority-utilization"};
    int64_t am_share = limits->quotas[queue->index].am_share;
    add_name(grid, queue);
    add_limit(grid, limits, queue, false);
    add_limit(grid, limits, queue, true);
    if (limits->tree->kind == SCHEDULER_FAIR)
        add_number(grid, queue->parent, (double)queue->weight / MILLION, "");
    else
        add_number(grid, queue->user_limit_factor != NO_LIMIT, (double)queue->user_limit_factor / MILLION,
                   "");
    add_number(grid, !queue->is_parent && am_share != NO_LIMIT, 100 * (double)am_share / MILLION, "%");
    add_number(grid, queue->max_running_apps != NO_LIMIT, (double)queue->max_running_apps, "");
    grid_text(grid, orderings[queue->ordering]);
    add_notes(grid, limits->tree, queue);
}

static int print_partition(const struct queue_tree *tree, const char *label, const struct resource *cluster,
                           struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct limits limits;
    if (limits_init(&limits, &arena, tree, label, cluster) < 0)
        return error_sys(err, -ENOMEM, "drawing the queues");
    AUTO_GRID struct grid grid;
    grid_init(&grid, tree->kind == SCHEDULER_FAIR
                         ? "QUEUE|>MINIMUM|>MAXIMUM|>WEIGHT|>AM SHARE|>RUNNING APPS|ORDER|NOTES"
                         : "QUEUE|>GUARANTEE|>MAXIMUM|>USER FACTOR|>AM SHARE|>RUNNING APPS|ORDER|NOTES");
    for (const struct queue_spec *queue = tree->queues[0]; queue; queue = next_queue(queue))
        if (queue_may_use_label(queue, label))
            add_row(&grid, &limits, queue);
    return grid_print(&grid, stdout, err);
}

int tree_print(const struct queue_tree *tree, const struct resource *cluster, struct error *err)
{
    printf("Policy: %s%s, preemption %s\n\n", policy_name(tree->kind),
           tree->memory_only ? ", by memory alone" : "", tree->preemption.is_enabled ? "on" : "off");
    int rc = print_partition(tree, "", cluster, err);
    for (const char *const *label = queue_tree_labels(tree); rc == 0 && label && *label; label++) {
        AUTO_BUF struct buf name = {0};
        text_escape(&name, *label);
        printf("\nOn nodes with the label %s:\n", buf_text(&name));
        rc = print_partition(tree, *label, &(struct resource){{0}}, err);
    }
    return rc;
}

/* ---- For scripts ---- */

static json_t *limit_json(const struct limits *limits, const struct queue_spec *queue, bool is_maximum)
{
    struct limit memory = limit_of(limits, queue, is_maximum, RESOURCE_MEMORY);
    struct limit vcores = limit_of(limits, queue, is_maximum, RESOURCE_VCORES);
    int64_t known = limits->cluster.amount[RESOURCE_MEMORY];
    double percent = known ? 100 * memory.fixed / (double)known : memory.percent;
    return json_pack("{so so so}", "memory_percent",
                     known || memory.fixed == 0 ? json_real(round(percent * 1e4) / 1e4) : json_null(),
                     "memory_mb", memory.percent > 0 ? json_null() : json_integer((json_int_t)memory.fixed),
                     "vcores", vcores.percent > 0 ? json_null() : json_real(vcores.fixed));
}

json_t *tree_json(const struct queue_tree *tree, const struct resource *cluster)
{
    AUTO_ARENA struct arena arena = {0};
    struct limits limits;
    if (limits_init(&limits, &arena, tree, "", cluster) < 0)
        return NULL;
    json_t *queues = json_array();
    for (const struct queue_spec *queue = tree->queues[0]; queue; queue = next_queue(queue))
        json_push(&queues,
                  json_pack("{so sb sb so so}", "path", json_text(queue->path), "leaf", !queue->is_parent,
                            "stopped", queue->is_stopped, "guarantee", limit_json(&limits, queue, false),
                            "maximum", limit_json(&limits, queue, true)));
    return queues;
}
