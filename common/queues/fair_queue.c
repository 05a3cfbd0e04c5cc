/* Reads a <queue> of the allocation file. */
#include "common/queues/fair.h"

static const char *const field_names[] = {
    [FAIR_MINIMUM] = "minResources",
    [FAIR_MAXIMUM] = "maxResources",
    [FAIR_CHILD_MAXIMUM] = "maxChildResources",
    [FAIR_CONTAINER_MAXIMUM] = "maxContainerAllocation",
    [FAIR_RUNNING_APPS] = "maxRunningApps",
    [FAIR_AM_SHARE] = "maxAMShare",
    [FAIR_WEIGHT] = "weight",
    [FAIR_POLICY] = "schedulingPolicy",
    [FAIR_MIN_SHARE_TIMEOUT] = "minSharePreemptionTimeout",
    [FAIR_FAIR_SHARE_TIMEOUT] = "fairSharePreemptionTimeout",
    [FAIR_THRESHOLD] = "fairSharePreemptionThreshold",
    [FAIR_PREEMPTABLE] = "allowPreemptionFrom",
    [FAIR_SUBMIT_ACL] = "aclSubmitApps",
    [FAIR_ADMINISTER_ACL] = "aclAdministerApps",
    [FAIR_RESERVATION] = "reservation",
    NULL,
};

/* For the elements in which stock takes a percentage and then ignores it. */
static bool read_absolute(const struct reader *r, const xmlNode *element, int64_t missing,
                          struct portion *portion)
{
    struct portion read;
    if (!element_resources(r, element, missing, &read))
        return false;
    if (read.unit[0] == PORTION_ABSOLUTE)
        *portion = read;
    else
        element_warn(r, element, "a percentage has no effect here");
    return read.unit[0] == PORTION_ABSOLUTE;
}

static bool read_container_maximum(const struct reader *r, const xmlNode *element, struct queue_spec *queue)
{
    struct portion portion;
    if (!read_absolute(r, element, RESOURCE_UNLIMITED, &portion))
        return false;
    for (int i = 0; i < RESOURCE_MAX; i++)
        queue->maximum_allocation.amount[i] = MIN(portion.value[i], r->tree->maximum_allocation.amount[i]);
    return true;
}

/* Gives whether the queue now has a value of its own. */
static bool read_field(const struct reader *r, struct queue_spec *queue, enum fair_field field,
                       const xmlNode *element)
{
    struct queue_detail *detail = queue->detail;
    switch (field) {
    case FAIR_MINIMUM:
        return read_absolute(r, element, 0, &detail->share.guarantee);
    case FAIR_MAXIMUM:
        return element_resources(r, element, RESOURCE_UNLIMITED, &detail->share.maximum);
    case FAIR_CHILD_MAXIMUM:
        return element_resources(r, element, RESOURCE_UNLIMITED, &detail->fair.child_maximum);
    case FAIR_CONTAINER_MAXIMUM:
        return read_container_maximum(r, element, queue);
    case FAIR_RUNNING_APPS:
        element_running_apps(r, element, &queue->max_running_apps);
        break;
    case FAIR_AM_SHARE:
        element_am_share(r, element, &detail->share.am_share);
        break;
    case FAIR_WEIGHT:
        element_millionths(r, element, 0, INT64_MAX, &queue->weight);
        break;
    case FAIR_POLICY:
        queue->ordering = ORDER_FAIR;
        element_ordering(r, element, &queue->ordering);
        break;
    case FAIR_MIN_SHARE_TIMEOUT:
        element_timeout(r, element, &queue->min_share_timeout_ms);
        break;
    case FAIR_FAIR_SHARE_TIMEOUT:
        element_timeout(r, element, &queue->fair_share_timeout_ms);
        break;
    case FAIR_THRESHOLD:
        element_millionths(r, element, 0, MILLION, &queue->fair_share_threshold);
        break;
    case FAIR_PREEMPTABLE:
        queue->is_preemptable = strcasecmp(element_text(r, element), "true") == 0;
        if (!*element_text(r, element))
            element_error(r, element, "expected true or false");
        else if (!queue->is_preemptable && strcasecmp(element_text(r, element), "false") != 0)
            element_warn(r, element, "it counts as false");
        break;
    case FAIR_SUBMIT_ACL:
        element_acl(r, element, &detail->submit_acl);
        break;
    case FAIR_ADMINISTER_ACL:
        element_acl(r, element, &detail->administer_acl);
        break;
    case FAIR_RESERVATION:
        element_warn(r, element, "Heddle does not act on reservations, so this is a plain leaf queue");
        break;
    }
    return true;
}

/* A name that appears twice is one queue. NULL after a problem. */
static struct queue_spec *find_or_add(const struct reader *r, struct queue_spec *parent,
                                      const xmlNode *element)
{
    const char *name = element_attribute(r, element, "name");
    struct key path = key_printf("%s.%s", parent->path, name);
    if (!*name || strchr(name, '.')) {
        element_error(r, element, "a queue needs a name, with no dot in it");
        return NULL;
    }
    if (strlen(path.text) >= QUEUE_PATH_MAX) {
        element_complain(r, SEVERITY_REFUSED, element, "a path has at most %d bytes", QUEUE_PATH_MAX - 1);
        return NULL;
    }
    struct queue_spec *queue = tree_at(r->tree, path.text);
    if (queue)
        element_warn(r, element, "line %d has this queue too; the later settings win",
                     queue->detail->fair.line);
    return queue ? queue : tree_add(r->tree, parent, name, ORIGIN_FILE);
}

/* The recursion is bounded by the length of a path. */
void fair_read_queue(const struct reader *r, struct queue_spec *parent, const xmlNode *element)
{
    struct queue_spec *queue = parent ? find_or_add(r, parent, element) : r->tree->queues[0];
    if (!queue)
        return;
    queue->detail->fair.line = (int)xmlGetLineNo(element);
    bool is_parent = text_is(element_attribute(r, element, "type"), "parent");
    const xmlNode *only_for_leaves = NULL;
    EACH_ELEMENT(child, element) {
        const char *name = element_name(child);
        int field = text_is(name, "schedulingMode") ? FAIR_POLICY : words_find(field_names, name);
        if (text_is(name, "queue") || text_is(name, "pool")) {
            is_parent = true;
            fair_read_queue(r, queue, child);
        } else if (field < 0) {
            element_ignore(r, child, field_names);
        } else if (read_field(r, queue, (enum fair_field)field, child)) {
            queue->detail->fair.given |= 1U << field;
        }
        if (field == FAIR_AM_SHARE || field == FAIR_RESERVATION)
            only_for_leaves = child;
    }
    if (is_parent && only_for_leaves)
        element_error(r, only_for_leaves, "a parent queue cannot have this");
    queue->is_parent |= is_parent;
}

static void warn(const struct reader *r, const struct queue_spec *queue, const char *reason)
{
    if (!queue->is_dynamic)
        problems_add(r->problems, SEVERITY_WARNING, r->tree->detail->file, queue->detail->fair.line, "%s %s",
                     queue->path, reason);
}

static void settle_ordering(const struct reader *r, struct queue_spec *queue)
{
    const struct fair_defaults *defaults = r->tree->detail->fair_defaults;
    if (!fair_has(queue, FAIR_POLICY))
        queue->ordering = defaults->ordering;
    if (queue->is_parent && queue->ordering == ORDER_FIFO) {
        queue->ordering = ORDER_FAIR;
        warn(r, queue,
             "is a parent, so its schedulingPolicy is fair and not fifo; stock YARN drops such a queue");
    }
    if (queue->parent && queue->parent->ordering == ORDER_FAIR && queue->ordering == ORDER_DRF)
        warn(r, queue,
             "has the schedulingPolicy drf beneath fair; Heddle allows that, but stock YARN drops the queue");
    queue->size_based_weight = defaults->size_based_weight && !queue->is_parent;
}

static void settle_preemption(const struct fair_defaults *defaults, struct queue_spec *queue)
{
    const struct queue_spec *parent = queue->parent;
    if (!fair_has(queue, FAIR_MIN_SHARE_TIMEOUT))
        queue->min_share_timeout_ms = parent ? parent->min_share_timeout_ms : defaults->min_share_timeout_ms;
    if (!fair_has(queue, FAIR_FAIR_SHARE_TIMEOUT))
        queue->fair_share_timeout_ms =
            parent ? parent->fair_share_timeout_ms : defaults->fair_share_timeout_ms;
    if (!fair_has(queue, FAIR_THRESHOLD))
        queue->fair_share_threshold = parent ? parent->fair_share_threshold : defaults->fair_share_threshold;
    queue->is_preemptable =
        (queue->is_preemptable || !fair_has(queue, FAIR_PREEMPTABLE)) && (!parent || parent->is_preemptable);
}

void fair_settle_queue(const struct reader *r, struct queue_spec *queue)
{
    const struct fair_defaults *defaults = r->tree->detail->fair_defaults;
    struct share *share = &queue->detail->share;
    if (queue->is_dynamic && fair_has(queue->parent, FAIR_CHILD_MAXIMUM))
        share->maximum = queue->parent->detail->fair.child_maximum;
    else if (!fair_has(queue, FAIR_MAXIMUM) && defaults->has_maximum)
        share->maximum = defaults->maximum;
    for (int i = 0; i < r->tree->types.count; i++)
        if (share->maximum.unit[i] == PORTION_ABSOLUTE && share->guarantee.value[i] > share->maximum.value[i])
            warn(r, queue, "has more minResources than maxResources, so the minimum is its maximum");
    if (!fair_has(queue, FAIR_CONTAINER_MAXIMUM) && queue->parent)
        queue->maximum_allocation = queue->parent->maximum_allocation;
    if (!fair_has(queue, FAIR_RUNNING_APPS))
        queue->max_running_apps = defaults->max_running_apps;
    if (!fair_has(queue, FAIR_AM_SHARE))
        share->am_share = defaults->am_share;
    settle_ordering(r, queue);
    settle_preemption(defaults, queue);
    /* As in stock, a queue does not inherit this from its parent. */
    if (queue->parent && !queue->is_parent && !queue->first_child)
        queue->spares_ams =
            !key_bool(r, key_printf(FAIR "am.preemption.%s", queue->path).text, defaults->preempts_ams);
}
