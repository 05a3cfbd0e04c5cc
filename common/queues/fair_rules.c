/* Reads and applies Fair's placement rules. */
#include "common/config_store.h"
#include "common/queues/fair.h"

#include <errno.h>

enum rule_kind {
    RULE_SPECIFIED,
    RULE_USER,
    RULE_NESTED_USER,
    RULE_PRIMARY_GROUP,
    RULE_SECONDARY_GROUP,
    RULE_DEFAULT,
    RULE_REJECT,
};

static const char *const rule_names[] = {
    [RULE_SPECIFIED] = "specified",
    [RULE_USER] = "user",
    [RULE_NESTED_USER] = "nestedUserQueue",
    [RULE_PRIMARY_GROUP] = "primaryGroup",
    [RULE_SECONDARY_GROUP] = "secondaryGroupExistingQueue",
    [RULE_DEFAULT] = "default",
    [RULE_REJECT] = "reject",
    NULL,
};

struct fair_rule {
    struct fair_rule *next;
    enum rule_kind kind;
    bool may_create;
    const char *queue;              /* RULE_DEFAULT's. */
    const struct fair_rule *parent; /* Chooses the queue beneath which this one places. */
};

/* ---- Reading ---- */

static bool is_valid_name(const char *name)
{
    return *name != '.' && !text_ends_with(name, ".") && *name != ' ' && !text_ends_with(name, " ");
}

static bool is_rule(const xmlNode *element)
{
    return strcasecmp(element_name(element), "rule") == 0;
}

static struct fair_rule *rule_new(const struct reader *r, enum rule_kind kind, bool may_create)
{
    struct fair_rule rule = {.kind = kind, .may_create = may_create, .queue = DEFAULT_QUEUE};
    r->tree->needs_groups |= kind == RULE_PRIMARY_GROUP || kind == RULE_SECONDARY_GROUP;
    return arena_copy(&r->tree->arena, &rule, sizeof(rule));
}

/* Without the rule inside it. NULL after a problem. */
static struct fair_rule *read_plain_rule(const struct reader *r, const xmlNode *element)
{
    int kind = words_find(rule_names, element_attribute(r, element, "name"));
    if (kind < 0) {
        element_error(r, element,
                      "expected specified, user, primaryGroup, secondaryGroupExistingQueue, nestedUserQueue, "
                      "default or reject");
        return NULL;
    }
    const char *create = element_attribute(r, element, "create"),
               *queue = element_attribute(r, element, "queue");
    struct fair_rule *rule = rule_new(r, (enum rule_kind)kind, !*create || strcasecmp(create, "true") == 0);
    if (rule && !rule->may_create && strcasecmp(create, "false") != 0)
        element_warn(r, element, "create=\"%s\" counts as false", create);
    if (*queue && (kind != RULE_DEFAULT || !is_valid_name(queue)))
        element_warn(r, element, "queue=\"%s\" has no effect", queue);
    else if (rule && *queue)
        rule->queue = queue;
    return rule;
}

static struct fair_rule *read_rule(const struct reader *r, const xmlNode *element)
{
    const xmlNode *inner = NULL;
    EACH_ELEMENT(child, element) {
        if (!is_rule(child))
            element_ignore(r, child, WORDS("rule"));
        else if (inner)
            element_warn(r, inner, "only the last rule inside another has an effect");
        inner = is_rule(child) ? child : inner;
    }
    struct fair_rule *rule = read_plain_rule(r, element), *parent = inner ? read_plain_rule(r, inner) : NULL;
    if (!rule)
        return NULL;
    if (rule->kind == RULE_NESTED_USER && !inner)
        element_error(r, element, "it needs a rule inside it, which chooses the parent queue");
    if (parent && (parent->kind == RULE_REJECT || parent->kind == RULE_NESTED_USER ||
                   parent->kind == (rule->kind == RULE_NESTED_USER ? RULE_USER : rule->kind) ||
                   rule->kind == RULE_SPECIFIED || rule->kind == RULE_DEFAULT || rule->kind == RULE_REJECT))
        element_error(r, inner, "it cannot choose the parent queue for that rule");
    rule->parent = parent;
    return rule;
}

static bool always_decides(const struct fair_rule *rule)
{
    bool decides = rule->kind == RULE_REJECT ||
                   (rule->may_create && rule->kind != RULE_SPECIFIED && rule->kind != RULE_SECONDARY_GROUP);
    return decides && (!rule->parent || always_decides(rule->parent));
}

static void read_policy(const struct reader *r, const xmlNode *policy)
{
    struct fair_rule **tail = &r->tree->detail->fair_rules;
    const xmlNode *undecided = NULL;
    bool is_decided = false;
    if (!policy->children)
        element_error(r, policy, "it has no rules");
    EACH_ELEMENT(child, policy) {
        if (!is_rule(child)) {
            element_ignore(r, child, WORDS("rule"));
            continue;
        }
        struct fair_rule *rule = read_rule(r, child);
        if (is_decided)
            element_warn(
                r, child,
                "an earlier rule places every application, and stock YARN 3.3 and later refuses that");
        is_decided |= rule && always_decides(rule);
        undecided = rule && !is_decided ? child : NULL;
        if (rule) {
            *tail = rule;
            tail = &rule->next;
        }
    }
    if (undecided)
        element_error(r, undecided,
                      "an application could get past this last rule; end with default or reject");
}

void fair_read_rules(const struct reader *r, const xmlNode *policy)
{
    bool may_create = key_bool(r, FAIR "allow-undeclared-pools", true);
    bool by_user = key_bool(r, FAIR "user-as-default-queue", true);
    if (policy)
        read_policy(r, policy);
    if (r->tree->detail->fair_rules)
        return;
    struct fair_rule *specified = rule_new(r, RULE_SPECIFIED, may_create);
    struct fair_rule *user = rule_new(r, RULE_USER, may_create), *last = rule_new(r, RULE_DEFAULT, true);
    if (!specified || !user)
        return;
    specified->next = by_user ? user : last;
    user->next = last;
    r->tree->detail->fair_rules = specified;
}

/* ---- Placing. Each function gives 1 with a path, zero to pass to the next rule, or an error. ---- */

static int offer(const struct queue_tree *tree, const char *name, bool may_create, char path[QUEUE_PATH_MAX],
                 struct error *err)
{
    if (!path_from_root(name, path))
        return error_set(err, -EINVAL, "illegal queue name: a path has at most %d bytes", QUEUE_PATH_MAX - 1);
    const struct queue_spec *queue = tree_at(tree, path);
    return may_create || (queue && !queue->is_dynamic);
}

/* For a user's or a group's name beneath `parent`. */
static int offer_named(const struct queue_tree *tree, const char *parent, const char *name, bool may_create,
                       char path[QUEUE_PATH_MAX], struct error *err)
{
    char part[QUEUE_PATH_MAX];
    if (!path_part_from_name(name, part))
        return error_set(err, -EINVAL, "the name %.100s... is too long for a queue", name);
    return offer(tree, key_printf("%s.%s", parent, config_trim(part)).text, may_create, path, err);
}

static int apply(const struct queue_tree *tree, const struct fair_rule *rule,
                 const struct placement_request *request, char path[QUEUE_PATH_MAX], struct error *err)
{
    char parent[QUEUE_PATH_MAX] = ROOT;
    int rc = rule->parent ? apply(tree, rule->parent, request, parent, err) : 1;
    const struct queue_spec *above = rc > 0 ? tree_at(tree, parent) : NULL;
    if (rc <= 0 || (above && !above->is_parent))
        return MIN(rc, 0);
    const char *const *groups = request->who.groups;
    switch (rule->kind) {
    case RULE_SPECIFIED:
        if (!is_valid_name(request->queue))
            return error_set(err, -EINVAL,
                             "illegal queue name \"%.200s\": it starts or ends with a dot or a space",
                             request->queue);
        return text_is(request->queue, "default") ? 0
                                                  : offer(tree, request->queue, rule->may_create, path, err);
    case RULE_USER:
    case RULE_NESTED_USER:
        return offer_named(tree, parent, request->who.user, rule->may_create, path, err);
    case RULE_PRIMARY_GROUP:
        if (words_count(groups) == 0)
            return error_set(err, -EINVAL, "the placement rule primaryGroup finds no group for user %s",
                             request->who.user);
        return offer_named(tree, parent, groups[0], rule->may_create, path, err);
    case RULE_SECONDARY_GROUP:
        /* Despite the name, stock tries the primary group too. */
        for (; groups && *groups; groups++)
            if (offer_named(tree, parent, *groups, false, path, NULL) > 0)
                return 1;
        return 0;
    case RULE_DEFAULT:
        return offer(tree, rule->queue, rule->may_create, path, err);
    case RULE_REJECT:
        break;
    }
    return 0;
}

int fair_place(const struct queue_tree *tree, const struct placement_request *request,
               char path[QUEUE_PATH_MAX], struct error *err)
{
    for (const struct fair_rule *rule = tree->detail->fair_rules; rule && rule->kind != RULE_REJECT;
         rule = rule->next) {
        int rc = apply(tree, rule, request, path, err);
        if (rc != 0)
            return MIN(rc, 0);
    }
    return error_set(err, -EINVAL, "the queue placement policy rejects user %s with the queue %.200s",
                     request->who.user, request->queue);
}
