/* Placement and access. */
#include "common/queues/capacity.h"
#include "common/queues/fair.h"

#include <errno.h>

static int place_in_only_queue(const struct queue_tree *tree, const char *name, char path[QUEUE_PATH_MAX],
                               struct error *err)
{
    /* Stock's FIFO scheduler takes any name. */
    const struct queue_spec *queue;
    if (queue_tree_find(tree, tree->kind == SCHEDULER_FIFO ? DEFAULT_QUEUE : name, &queue, err) < 0)
        return -EINVAL;
    snprintf(path, QUEUE_PATH_MAX, "%s", queue->path);
    return 0;
}

int queue_tree_place(const struct queue_tree *tree, const struct placement_request *request,
                     struct placement *placement, struct error *err)
{
    struct placement_request complete = {
        .who = request->who,
        .queue = request->queue && *request->queue ? request->queue : "default",
        .app_name = request->app_name ? request->app_name : "",
    };
    struct placement found;
    int rc = tree->kind == SCHEDULER_CAPACITY ? capacity_place(tree, &complete, found.path, err)
             : tree->kind == SCHEDULER_FAIR   ? fair_place(tree, &complete, found.path, err)
                                              : place_in_only_queue(tree, complete.queue, found.path, err);
    if (rc < 0)
        return rc;
    found.leaf = tree_at(tree, found.path);
    if (found.leaf && found.leaf->is_parent)
        return error_set(err, -EINVAL, "%s is not a leaf queue", found.path);
    if (!found.leaf && (rc = tree_check_creatable(tree, found.path, err)) < 0)
        return rc;
    found.nearest = found.leaf ? found.leaf : tree_nearest(tree, found.path);
    *placement = found;
    return 0;
}

/* Fair heeds its submit ACLs whatever yarn.acl.enable says. */
static bool checks_submissions(const struct queue_tree *tree)
{
    return tree->detail->acls_enabled || tree->kind == SCHEDULER_FAIR;
}

bool queue_may_submit(const struct queue_tree *tree, const struct queue_spec *queue,
                      const struct identity *who)
{
    if (!checks_submissions(tree))
        return true;
    for (; queue; queue = queue->parent)
        if (acl_allows(&queue->detail->submit_acl, who) || acl_allows(&queue->detail->administer_acl, who))
            return true;
    return false;
}

bool queue_may_administer(const struct queue_tree *tree, const struct queue_spec *queue,
                          const struct identity *who)
{
    if (!tree->detail->acls_enabled)
        return true;
    for (; queue; queue = queue->parent)
        if (acl_allows(&queue->detail->administer_acl, who))
            return true;
    return false;
}

static bool template_allows(const struct queue_tree *tree, const char *path, enum queue_origin origin,
                            const char *property, const struct identity *who)
{
    AUTO_ARENA struct arena arena = {0};
    struct key key = capacity_key_at(tree, path, origin, property);
    const char *text;
    struct acl acl;
    return config_untrimmed(tree->detail->config, key.text, " ", &text, NULL) == 0 &&
           acl_parse(&arena, text, &acl) == 0 && acl_allows(&acl, who);
}

bool placement_may_submit(const struct queue_tree *tree, const struct placement *placement,
                          const struct identity *who)
{
    if (queue_may_submit(tree, placement->nearest, who))
        return true;
    if (tree->kind != SCHEDULER_CAPACITY)
        return false;
    struct key path = key_printf("%s", placement->path);
    enum queue_origin origin =
        placement->nearest->detail->capacity.is_managed ? ORIGIN_MANAGED_LEAF : ORIGIN_DYNAMIC_LEAF;
    for (; !text_is(path.text, placement->nearest->path); *strrchr(path.text, '.') = '\0') {
        if (template_allows(tree, path.text, origin, SUBMIT_ACL, who) ||
            template_allows(tree, path.text, origin, ADMINISTER_ACL, who))
            return true;
        origin = ORIGIN_DYNAMIC_PARENT;
    }
    return false;
}

bool queue_may_use_label(const struct queue_spec *queue, const char *label)
{
    return !*label || words_have(queue->labels, "*") || words_have(queue->labels, label);
}

const char *const *queue_tree_labels(const struct queue_tree *tree)
{
    return tree->detail->labels;
}
