/* Reads capacity and maximum-capacity: "30", "2w" or "[memory=4Gi,vcores=25%]". */
#include "common/buf.h"
#include "common/queues/capacity.h"

#include <inttypes.h>

#define WEIGHT_MAX (10000 * MILLION)
#define SUM_TOLERANCE (MILLION / 20) /* Of a percentage. */

static enum portion_unit unit_of(const struct portion *portion)
{
    return portion->unit[RESOURCE_MEMORY];
}

static bool parse_amount(const char *text, const struct resource_type *type, enum portion_unit *unit,
                         int64_t *value)
{
    const char *suffix = text + strspn(text, "0123456789.");
    struct key number = key_printf("%.*s", (int)(suffix - text), text);
    suffix += strspn(suffix, " ");
    *unit = text_is(suffix, "%") ? PORTION_PERCENT : text_is(suffix, "w") ? PORTION_WEIGHT : PORTION_ABSOLUTE;
    if (!parse_millionths(number.text, value))
        return false;
    return *unit != PORTION_ABSOLUTE ||
           (resource_convert(strtoll(number.text, NULL, 10), *suffix ? suffix : type->units, type->units,
                             value) == 0 &&
            *value <= RESOURCE_UNLIMITED);
}

/* As in stock, a vector without memory says nothing. */
static bool read_vector(const struct reader *r, const char *key, const char *text, struct portion *portion)
{
    AUTO_ARENA struct arena arena = {0};
    struct portion vector = portion_uniform(PORTION_ABSOLUTE, 0);
    for (const char *const *pair = words_split(&arena, text, "[,]"); *pair; pair++) {
        const char *const *sides = words_split(&arena, *pair, "=");
        int type = words_count(sides) == 2 ? type_named(r->tree, sides[0]) : -1;
        enum portion_unit unit;
        int64_t value;
        if (type < 0) {
            key_warn(r, key, "%s has no effect, because it names no type of yarn.resource-types", *pair);
        } else if (!parse_amount(sides[1], &r->tree->types.type[type], &unit, &value)) {
            key_error(r, key, "%s is not an amount, such as 4096 or 4Gi", sides[1]);
        } else if (unit != PORTION_ABSOLUTE && r->tree->detail->is_legacy_mode) {
            key_warn(r, key, "%s has no effect unless " CAPACITY "legacy-queue-mode.enabled is false", *pair);
        } else {
            vector.unit[type] = unit;
            vector.value[type] = value;
        }
    }
    r->tree->detail->ran_out_of_memory |= arena.failed;
    if (vector.value[RESOURCE_MEMORY] > 0)
        *portion = vector;
    return vector.value[RESOURCE_MEMORY] > 0;
}

static bool is_vector(const char *text)
{
    return *text == '[' && text_ends_with(text, "]");
}

static void read_guarantee(const struct reader *r, const char *key, struct portion *guarantee)
{
    const char *text = key_text(r, key, NULL);
    int64_t value;
    if (!text)
        return;
    if (is_vector(text)) {
        if (!read_vector(r, key, text, guarantee))
            *guarantee = portion_uniform(PORTION_PERCENT, 0);
    } else if (text_ends_with(text, "w")) {
        if (!parse_millionths(key_printf("%.*s", (int)strlen(text) - 1, text).text, &value) ||
            (value < 0 && value != -MILLION) || value > WEIGHT_MAX)
            key_error(r, key, "expected a weight from 0w to 10000w");
        else if (value >= 0)
            *guarantee = portion_uniform(PORTION_WEIGHT, value);
    } else if (parse_millionths(text, &value) && value >= 0 && value <= WHOLE_PERCENT) {
        *guarantee = portion_uniform(PORTION_PERCENT, value);
    } else {
        key_error(r, key,
                  "expected a percentage from 0 to 100, a weight such as 2w, or [memory=MB,vcores=N]");
    }
}

/* A zero stands for the parent's maximum, except that the legacy mode can forbid an extra resource that way.
 */
static void read_maximum_vector(const struct reader *r, const char *key, const char *text,
                                struct share *share)
{
    bool is_legacy = r->tree->detail->is_legacy_mode;
    if (is_legacy && unit_of(&share->guarantee) != PORTION_ABSOLUTE) {
        key_warn(r, key, "it has no effect unless the queue's capacity is absolute too");
        return;
    }
    struct portion *maximum = &share->maximum;
    read_vector(r, key, text, maximum);
    for (int i = 0; i < r->tree->types.count; i++) {
        if (maximum->unit[i] == PORTION_WEIGHT)
            key_error(r, key, "a maximum cannot be a weight");
        if (maximum->value[i] == 0 && (!is_legacy || i < RESOURCE_FIRST_EXTRA)) {
            maximum->unit[i] = PORTION_PERCENT;
            maximum->value[i] = WHOLE_PERCENT;
        }
    }
}

static void read_maximum(const struct reader *r, const char *key, struct share *share)
{
    const char *text = key_text(r, key, "100");
    bool is_legacy = r->tree->detail->is_legacy_mode;
    int64_t value;
    share->maximum = portion_uniform(PORTION_PERCENT, WHOLE_PERCENT);
    if (is_vector(text)) {
        read_maximum_vector(r, key, text, share);
    } else if (!parse_millionths(text, &value) ||
               (*share->label && value != -MILLION && (value < 0 || value > WHOLE_PERCENT))) {
        key_error(r, key, "expected a percentage from 0 to 100, -1, or [memory=MB,vcores=N]");
    } else if (value == -MILLION || value >= WHOLE_PERCENT || (value <= 0 && !is_legacy)) {
        return;
    } else if (is_legacy && unit_of(&share->guarantee) == PORTION_ABSOLUTE) {
        key_warn(r, key, "a percentage has no effect where the queue's capacity is absolute");
    } else {
        share->maximum = portion_uniform(PORTION_PERCENT, MAX(value, 0));
        if (unit_of(&share->guarantee) == PORTION_PERCENT && value < share->guarantee.value[RESOURCE_MEMORY])
            key_warn(r, key, "it is below the queue's capacity");
    }
}

/* Whether both are absolute and `a` is the larger, as stock compares them before it knows the cluster: by
 * memory, or else only if `a` is nowhere the smaller. */
static bool exceeds(const struct queue_tree *tree, const struct portion *a, const struct portion *b)
{
    bool is_larger = false, is_smaller = false;
    for (int i = 0; i < (tree->memory_only ? 1 : tree->types.count); i++)
        if (a->unit[i] == PORTION_ABSOLUTE && b->unit[i] == PORTION_ABSOLUTE) {
            is_larger |= a->value[i] > b->value[i];
            is_smaller |= a->value[i] < b->value[i];
        }
    return is_larger && !is_smaller;
}

static void check_absolute_maximum(const struct reader *r, const struct queue_spec *queue,
                                   const struct share *share)
{
    const struct share *above = queue->parent ? queue_share(queue->parent, share->label) : NULL;
    if (above && exceeds(r->tree, &share->maximum, &above->maximum))
        key_error(r, capacity_label_key(r->tree, queue, share->label, "maximum-capacity").text,
                  "it is above the maximum of its parent, %s", queue->parent->path);
    bool inherits = above && unit_of(&share->maximum) != PORTION_ABSOLUTE;
    if (exceeds(r->tree, &share->guarantee, inherits ? &above->maximum : &share->maximum))
        key_error(r, capacity_label_key(r->tree, queue, share->label, "capacity").text,
                  "it is above the maximum-capacity of %s", inherits ? queue->parent->path : queue->path);
}

/* In the legacy mode a queue's kind of capacity must go with its other labels' and, if dynamic, its parent's.
 */
static void check_legacy_unit(const struct reader *r, const struct queue_spec *queue,
                              const struct share *share, const char *key)
{
    enum portion_unit unit = unit_of(&share->guarantee);
    enum queue_origin origin = queue->detail->origin;
    if (origin == ORIGIN_MANAGED_LEAF && unit == PORTION_ABSOLUTE &&
        unit_of(&queue->parent->detail->share.guarantee) != PORTION_ABSOLUTE)
        key_error(r, key, "the capacity of %s is not absolute, so its template's cannot be",
                  queue->parent->path);
    else if (origin != ORIGIN_FILE && origin != ORIGIN_MANAGED_LEAF && unit != PORTION_WEIGHT)
        key_error(r, key,
                  "expected a weight, such as 1w, unless " CAPACITY "legacy-queue-mode.enabled is false");
    else if (*share->label && is_vector(key_text(r, key, "")) !=
                                  is_vector(key_text(r, capacity_key(r->tree, queue, "capacity").text, "")))
        key_error(r, key, "%s must have absolute capacities for all its labels, or for none", queue->path);
}

static bool is_flexible_child(const struct queue_spec *queue)
{
    return queue->is_dynamic && queue->detail->origin != ORIGIN_MANAGED_LEAF;
}

static void read_share(const struct reader *r, const struct queue_spec *queue, struct share *share)
{
    const struct queue_tree *tree = r->tree;
    struct key key = capacity_label_key(tree, queue, share->label, "capacity");
    share->guarantee = is_flexible_child(queue) ? portion_uniform(PORTION_WEIGHT, MILLION)
                                                : portion_uniform(PORTION_PERCENT, 0);
    if (queue->parent) {
        read_guarantee(r, key.text, &share->guarantee);
    } else {
        int64_t written;
        share->guarantee = portion_uniform(PORTION_PERCENT, WHOLE_PERCENT);
        if (!parse_millionths(key_text(r, key.text, "100"), &written) || written != WHOLE_PERCENT)
            key_warn(r, key.text, "it has no effect: the root has all of the cluster");
    }
    read_maximum(r, capacity_label_key(tree, queue, share->label, "maximum-capacity").text, share);
    check_absolute_maximum(r, queue, share);
    if (tree->detail->is_legacy_mode && queue->parent)
        check_legacy_unit(r, queue, share, key.text);

    int64_t inherited = key_millionths(r, CAPACITY AM_PERCENT, MILLION / 10);
    if (*share->label)
        inherited = queue->detail->share.am_share;
    else if (queue->detail->origin == ORIGIN_DYNAMIC_LEAF)
        inherited = MILLION;
    key = capacity_label_key(tree, queue, share->label, AM_PERCENT);
    share->am_share = queue->is_parent ? inherited : key_millionths(r, key.text, inherited);
    share->am_share = MAX(share->am_share, 0);
    if (share->am_share > MILLION && !queue->is_parent)
        key_warn(r, key_is_set(r, key.text) ? key.text : CAPACITY AM_PERCENT,
                 "it is a fraction: 0.1 means 10%%");
}

static bool has_share(const struct reader *r, const struct queue_spec *queue, const char *label)
{
    if (!queue->parent ||
        (is_flexible_child(queue) && queue_share(queue->parent, label) && queue_may_use_label(queue, label)))
        return true;
    for (const char *const *property = WORDS("capacity", "maximum-capacity", AM_PERCENT); *property;
         property++)
        if (key_is_set(r, capacity_label_key(r->tree, queue, label, *property).text))
            return true;
    return false;
}

void capacity_read_shares(const struct reader *r, struct queue_spec *queue)
{
    struct share *last = &queue->detail->share;
    read_share(r, queue, last);
    for (const char *const *label = r->tree->detail->labels; label && *label; label++) {
        if (!has_share(r, queue, *label))
            continue;
        if (!(last = last->next = ARENA_NEW(queue->detail->arena, struct share)))
            return;
        last->label = *label;
        read_share(r, queue, last);
    }
}

/* ---- Siblings, in the legacy mode ---- */

struct units_used {
    bool percent, weight, absolute;
};

/* In the partitions that `parent` has. Stock overlooks percentages that come before an absolute capacity. */
static void note_units(const struct queue_spec *parent, const struct queue_spec *queue,
                       struct units_used *used)
{
    for (const struct share *above = &parent->detail->share; above; above = above->next) {
        const struct share *share = queue_share(queue, above->label);
        if (!share)
            continue;
        enum portion_unit unit = unit_of(&share->guarantee);
        used->weight |= unit == PORTION_WEIGHT;
        used->absolute |= unit == PORTION_ABSOLUTE;
        used->percent = unit == PORTION_PERCENT ? used->percent || share->guarantee.value[RESOURCE_MEMORY] > 0
                                                : used->percent && unit != PORTION_ABSOLUTE;
    }
}

static struct portion sum_of_children(const struct queue_spec *parent, const char *label,
                                      enum portion_unit unit)
{
    struct portion sum = portion_uniform(unit, 0);
    EACH_CHILD(child, parent) {
        const struct share *share = queue_share(child, label);
        for (int i = 0; share && i < RESOURCE_MAX; i++)
            if (share->guarantee.unit[i] == unit)
                sum.value[i] += MIN(share->guarantee.value[i], RESOURCE_UNLIMITED - sum.value[i]);
    }
    return sum;
}

static void check_percent_sum(const struct reader *r, const struct queue_spec *parent,
                              const struct share *share, bool zeros_must_agree)
{
    int64_t sum = sum_of_children(parent, share->label, PORTION_PERCENT).value[RESOURCE_MEMORY];
    int64_t own = share->guarantee.value[RESOURCE_MEMORY];
    bool is_whole = llabs(sum - WHOLE_PERCENT) <= SUM_TOLERANCE, is_zero = sum <= SUM_TOLERANCE;
    if (is_whole && zeros_must_agree && own == 0) {
        key_error(r, capacity_label_key(r->tree, parent, share->label, "capacity").text,
                  "%s has no capacity, but its children have", parent->path);
    } else if (!is_whole && (!is_zero || (zeros_must_agree && own > SUM_TOLERANCE))) {
        AUTO_BUF struct buf terms = {0};
        EACH_CHILD(child, parent) {
            const struct share *term = queue_share(child, share->label);
            buf_printf(&terms, "%s%s %g", terms.len ? ", " : "", child->name,
                       term ? (double)term->guarantee.value[RESOURCE_MEMORY] / MILLION : 0);
        }
        key_error(r, capacity_key(r->tree, parent, "queues").text,
                  "the capacity%s%s of the children of %s adds up to %g, not 100 (%.400s)",
                  *share->label ? " for the label " : "", share->label, parent->path, (double)sum / MILLION,
                  buf_text(&terms));
    }
}

void capacity_check_children(const struct reader *r, struct queue_spec *parent)
{
    const struct queue_tree *tree = r->tree;
    bool allows_zero = key_bool(r, capacity_key(tree, parent, "allow-zero-capacity-sum").text, false);
    if (!tree->detail->is_legacy_mode)
        return;
    struct units_used own = {0}, children = {0};
    note_units(parent, parent, &own);
    EACH_CHILD(child, parent)
        note_units(parent, child, &children);
    struct key key = capacity_key(tree, parent, "queues");
    parent->detail->capacity.has_fixed_children = !children.weight;
    if (parent->detail->capacity.is_flexible && !children.weight)
        key_warn(r, capacity_key(tree, parent, FLEXIBLE "enabled").text,
                 "no queue can be created unless the other children of %s have weights", parent->path);
    if (children.percent + children.weight + children.absolute > 1 || (own.percent && own.weight)) {
        key_error(r, key.text,
                  "%s or its children mix percentages, weights and absolute capacities, which needs " CAPACITY
                  "legacy-queue-mode.enabled to be false",
                  parent->path);
        return;
    }
    if (parent->parent && own.absolute != children.absolute) {
        key_error(r, key.text, "%s and its children must all have absolute capacities, or none",
                  parent->path);
        return;
    }
    for (const struct share *share = &parent->detail->share; share; share = share->next) {
        struct portion sum = sum_of_children(parent, share->label, PORTION_ABSOLUTE);
        if (exceeds(tree, &sum, &share->guarantee))
            key_error(r, capacity_label_key(tree, parent, share->label, "capacity").text,
                      "its children have more: %" PRId64 " MB and %" PRId64 " vcores",
                      sum.value[RESOURCE_MEMORY], sum.value[RESOURCE_VCORES]);
        if (!children.weight && !children.absolute)
            check_percent_sum(r, parent, share, !own.weight && !allows_zero);
    }
}
