/* Names the key or the element behind a limit. */
#include "common/queues/capacity.h"
#include "common/queues/fair.h"

static bool is_set(const struct queue_tree *tree, const struct key *key)
{
    return config_has(tree->detail->config, key->text);
}

/* The queue's key, unless only the one for all queues is set. */
static struct key own_or_common(const struct queue_tree *tree, const struct queue_spec *queue,
                                const char *property)
{
    struct key own = capacity_key(tree, queue, property), common = key_printf(CAPACITY "%s", property);
    return !is_set(tree, &own) && is_set(tree, &common) ? common : own;
}

/* The nearest of these properties on the way to the root, or else `fallback`. */
static struct key inherited(const struct queue_tree *tree, const struct queue_spec *queue,
                            const char *const *properties, const char *fallback)
{
    for (const struct queue_spec *at = queue; at; at = at->parent)
        for (const char *const *property = properties; *property; property++) {
            struct key key = capacity_key(tree, at, *property);
            if (is_set(tree, &key))
                return key;
        }
    return fallback ? key_printf("%s", fallback) : capacity_key(tree, queue, properties[0]);
}

#define CLUSTER_MAXIMUM "yarn.scheduler.maximum-allocation-mb"

static struct key capacity_limit_key(const struct queue_tree *tree, const struct queue_spec *queue,
                                     enum queue_limit limit, const char *label, const char *user)
{
    struct key key;
    switch (limit) {
    case LIMIT_GUARANTEE:
        return capacity_label_key(tree, queue, label, "capacity");
    case LIMIT_MAXIMUM:
        return capacity_label_key(tree, queue, label,
                                  queue_share(queue, label) ? "maximum-capacity" : "capacity");
    case LIMIT_AM_SHARE:
        key = capacity_label_key(tree, queue, label, AM_PERCENT);
        return is_set(tree, &key) ? key : own_or_common(tree, queue, AM_PERCENT);
    case LIMIT_USER_FACTOR:
        return own_or_common(tree, queue, "user-limit-factor");
    case LIMIT_USER_PERCENT:
        return own_or_common(tree, queue, "minimum-user-limit-percent");
    case LIMIT_QUEUE_RUNNING_APPS:
        return own_or_common(tree, queue, "max-parallel-apps");
    case LIMIT_USER_RUNNING_APPS:
        key = key_printf(CAPACITY "user.%s.max-parallel-apps", user);
        return is_set(tree, &key) ? key : key_printf(CAPACITY "user.max-parallel-apps");
    case LIMIT_CLUSTER_APPS:
        return key_printf(CAPACITY "maximum-applications");
    case LIMIT_QUEUE_APPS:
        return queue->detail->capacity.max_apps == NO_LIMIT && tree->detail->max_apps_per_queue > 0
                   ? key_printf(CAPACITY "global-queue-max-application")
                   : capacity_key(tree, queue, "maximum-applications");
    case LIMIT_MAXIMUM_ALLOCATION:
        return inherited(tree, queue,
                         WORDS("maximum-allocation", "maximum-allocation-mb", "maximum-allocation-vcores"),
                         CLUSTER_MAXIMUM);
    case LIMIT_STATE:
        return inherited(tree, queue, WORDS("state"), NULL);
    case LIMIT_SUBMIT_ACL:
        return capacity_key(tree, queue, SUBMIT_ACL);
    case LIMIT_LABELS:
        return inherited(tree, queue, WORDS(LABELS), NULL);
    case LIMIT_LIFETIME:
        return inherited(tree, queue, WORDS("maximum-application-lifetime", "default-application-lifetime"),
                         NULL);
    case LIMIT_LOCALITY_DELAY:
        return key_printf(CAPACITY "node-locality-delay");
    }
    return (struct key){""};
}

/* `owner` is NULL for an element at the top of the file. */
static struct key element(const struct queue_tree *tree, const char *name, const char *owner)
{
    const char *slash = strrchr(tree->detail->file, '/');
    return key_printf("<%s>%s%s in %s", name, owner ? " of " : "", owner ? owner : "",
                      slash ? slash + 1 : tree->detail->file);
}

static struct key fair_limit_key(const struct queue_tree *tree, const struct queue_spec *queue,
                                 enum queue_limit limit, const char *user)
{
    switch (limit) {
    case LIMIT_GUARANTEE:
        return element(tree, "minResources", queue->path);
    case LIMIT_MAXIMUM:
        if (queue->is_dynamic && fair_has(queue->parent, FAIR_CHILD_MAXIMUM))
            return element(tree, "maxChildResources", queue->parent->path);
        return !fair_has(queue, FAIR_MAXIMUM) && tree->detail->fair_defaults->has_maximum
                   ? element(tree, "queueMaxResourcesDefault", NULL)
                   : element(tree, "maxResources", queue->path);
    case LIMIT_AM_SHARE:
        return fair_has(queue, FAIR_AM_SHARE) ? element(tree, "maxAMShare", queue->path)
                                              : element(tree, "queueMaxAMShareDefault", NULL);
    case LIMIT_QUEUE_RUNNING_APPS:
        return fair_has(queue, FAIR_RUNNING_APPS) ? element(tree, "maxRunningApps", queue->path)
                                                  : element(tree, "queueMaxAppsDefault", NULL);
    case LIMIT_USER_RUNNING_APPS:
        for (size_t i = 0; i < tree->user_apps_limit_count; i++)
            if (text_is(tree->user_apps_limits[i].user, user))
                return element(tree, "maxRunningApps", key_printf("user %s", user).text);
        return element(tree, "userMaxAppsDefault", NULL);
    case LIMIT_MAXIMUM_ALLOCATION:
        while (queue && !fair_has(queue, FAIR_CONTAINER_MAXIMUM))
            queue = queue->parent;
        return queue ? element(tree, "maxContainerAllocation", queue->path) : key_printf(CLUSTER_MAXIMUM);
    case LIMIT_SUBMIT_ACL:
        return element(tree, "aclSubmitApps", queue->path);
    case LIMIT_LOCALITY_DELAY:
        return key_printf(FAIR "locality.threshold.node");
    default:
        return (struct key){""};
    }
}

struct limit_key queue_limit_key(const struct queue_tree *tree, const struct queue_spec *queue,
                                 enum queue_limit limit, const char *label, const char *user)
{
    struct key key = {""};
    if (tree->kind == SCHEDULER_CAPACITY)
        key = capacity_limit_key(tree, queue, limit, label ? label : "", user ? user : "");
    else if (tree->kind == SCHEDULER_FAIR)
        key = fair_limit_key(tree, queue, limit, user ? user : "");
    else if (limit == LIMIT_MAXIMUM_ALLOCATION)
        key = key_printf(CLUSTER_MAXIMUM);
    struct limit_key named;
    snprintf(named.text, sizeof(named.text), "%.*s", (int)sizeof(named.text) - 1, key.text);
    return named;
}
