/* Applies Capacity's mapping rules, and its rules on where queues may be created. */
#include "common/queues/capacity.h"

#include <errno.h>
#include <inttypes.h>

int capacity_expand(const struct queue_tree *tree, const char *name, char path[QUEUE_PATH_MAX],
                    struct error *err)
{
    const char *rest = strchrnul(name, '.');
    const struct queue_spec *start;
    int rc = queue_tree_find(tree, key_printf("%.*s", (int)(rest - name), name).text, &start, err);
    if (rc == -ENOTUNIQ)
        return -EINVAL;
    if (rc < 0 || snprintf(path, QUEUE_PATH_MAX, "%s%s", start->path, rest) >= QUEUE_PATH_MAX)
        return error_set(err, -EINVAL, "unknown queue: %.*s", QUEUE_PATH_MAX, name);
    return 0;
}

int capacity_resolve(const struct queue_tree *tree, const char *name, bool may_create,
                     char path[QUEUE_PATH_MAX], struct error *err)
{
    int rc = capacity_expand(tree, name, path, err);
    if (rc < 0)
        return rc;
    const struct queue_spec *queue = tree_at(tree, path);
    if (queue)
        return queue->is_parent ? error_set(err, -EINVAL, "%s is not a leaf queue", path) : 0;
    return may_create ? tree_check_creatable(tree, path, err)
                      : error_set(err, -EINVAL, "unknown queue: %s", path);
}

int capacity_check_creatable(const struct queue_tree *tree, const struct queue_spec *nearest, int levels,
                             struct error *err)
{
    if (nearest->detail->capacity.is_managed)
        return levels == 1 ? 0 : error_set(err, -EINVAL, "%s creates only leaf queues", nearest->path);
    for (; nearest->is_dynamic; nearest = nearest->parent)
        levels++;
    if (!nearest->detail->capacity.is_flexible)
        return error_set(err, -EINVAL, "%s does not create queues", nearest->path);
    int64_t depth = capacity_depth_limit(tree, nearest->path);
    if (levels > depth)
        return error_set(err, -EINVAL,
                         "%s creates queues only %" PRId64 " levels deep (" FLEXIBLE "maximum-queue-depth)",
                         nearest->path, depth);
    return 0;
}

/* Whether `count` queues like `child` are guaranteed more than their parent. */
static bool overfills_parent(const struct queue_spec *child, size_t count)
{
    const struct portion *own = &child->detail->share.guarantee;
    __int128 sum = (__int128)own->value[RESOURCE_MEMORY] * count;
    if (own->unit[RESOURCE_MEMORY] == PORTION_ABSOLUTE)
        return sum > child->parent->detail->share.guarantee.value[RESOURCE_MEMORY];
    return own->unit[RESOURCE_MEMORY] == PORTION_PERCENT && sum > WHOLE_PERCENT;
}

int capacity_check_room(const struct queue_tree *tree, const struct queue_spec *child, struct error *err)
{
    const struct queue_spec *parent = child->parent;
    struct config *config = tree->detail->config;
    bool is_managed = parent->detail->capacity.is_managed, is_strict = false;
    if (!is_managed && parent->detail->capacity.has_fixed_children)
        return error_set(err, -EINVAL, "the other children of %s do not have weights", parent->path);

    struct key key = capacity_key(tree, parent, is_managed ? MANAGED "max-queues" : FLEXIBLE "max-queues");
    int64_t most;
    int rc = config_int(config, key.text, 1000, INT32_MIN, INT32_MAX, &most, err);
    if (rc == 0 && (int64_t)parent->detail->child_count > most)
        return error_set(err, -EINVAL, "%s may have only %" PRId64 " children (%s)", parent->path, most,
                         key.text);
    if (rc < 0 || !is_managed)
        return rc;
    key = capacity_key(tree, parent, MANAGED "fail-on-exceeding-parent-capacity");
    rc = config_bool(config, key.text, false, &is_strict, err);
    if (is_strict && overfills_parent(child, parent->detail->child_count))
        return error_set(err, -EINVAL, "the children of %s have all its capacity (%s)", parent->path,
                         key.text);
    return rc;
}

/* ---- Mappings ---- */

struct variables {
    const struct queue_tree *tree;
    const struct placement_request *request;
    struct key default_queue;
};

/* The first group after the primary one that has a queue beneath `prefix`, or "". */
static struct key secondary_group(const struct variables *v, const char *prefix)
{
    const char *const *groups = v->request->who.groups;
    struct key name;
    const struct queue_spec *queue;
    for (size_t i = 1; i < words_count(groups); i++)
        if (path_part_from_name(groups[i], name.text) &&
            queue_tree_find(v->tree, key_printf("%s%s", prefix, name.text).text, &queue, NULL) == 0)
            return name;
    return (struct key){""};
}

/* `prefix` is the path before it. A name that cannot be a queue's gives "". */
static struct key value_of(const struct variables *v, const char *part, const char *prefix)
{
    const struct placement_request *request = v->request;
    const char *primary = words_count(request->who.groups) ? request->who.groups[0] : "";
    if (text_is(part, "%user") || text_is(part, "%primary_group")) {
        struct key name;
        return path_part_from_name(text_is(part, "%user") ? request->who.user : primary, name.text)
                   ? name
                   : (struct key){""};
    }
    if (text_is(part, "%secondary_group"))
        return secondary_group(v, prefix);
    if (text_is(part, "%default"))
        return v->default_queue;
    if (text_is(part, "%specified"))
        return key_printf("%s", text_is(request->queue, "default") ? "" : request->queue);
    return key_printf("%s", text_is(part, "%application") ? request->app_name : part);
}

static struct key substitute(const struct variables *v, const char *pattern)
{
    struct key parts = key_printf("%s", pattern), path = {""};
    for (char *rest = parts.text; rest;) {
        const char *part = strsep(&rest, ".");
        path = key_printf("%s%s%s", path.text, value_of(v, part, path.text).text, rest ? "." : "");
    }
    return path;
}

static bool matches(const struct variables *v, const struct mapping *mapping)
{
    if (!mapping->pattern)
        return true;
    struct key wanted = value_of(v, mapping->pattern, "");
    if (mapping->subject == MATCH_GROUP)
        return words_have(v->request->who.groups, wanted.text);
    return text_is(wanted.text, mapping->subject == MATCH_USER ? v->request->who.user : v->request->app_name);
}

int capacity_place(const struct queue_tree *tree, const struct placement_request *request,
                   char path[QUEUE_PATH_MAX], struct error *err)
{
    struct variables v = {tree, request, {DEFAULT_QUEUE}};
    bool is_mapped = tree->detail->mappings_override || text_is(request->queue, "default");
    int number = 1;
    for (const struct mapping *m = is_mapped ? tree->detail->mappings : NULL; m; m = m->next, number++) {
        enum mapping_action action = matches(&v, m) ? m->action : MAP_SKIP;
        if (action == MAP_TO_TARGET) {
            if (capacity_resolve(tree, substitute(&v, m->target).text, m->may_create, path, NULL) == 0)
                return 0;
            action = m->fallback;
        }
        if (action == MAP_SET_DEFAULT)
            v.default_queue = substitute(&v, m->target);
        if (action == MAP_REJECT)
            return error_set(err, -EINVAL, "mapping rule %d rejects this application of user %s", number,
                             request->who.user);
        if (action == MAP_TO_DEFAULT) {
            int rc = capacity_resolve(tree, v.default_queue.text, false, path, err);
            if (rc < 0)
                error_prefix(err, "mapping rule %d falls back on the default queue", number);
            return rc;
        }
    }
    return capacity_resolve(tree, request->queue, true, path, err);
}
