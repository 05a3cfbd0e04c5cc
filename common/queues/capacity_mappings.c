/* Reads Capacity's mapping rules, in the legacy format or in JSON. */
#include "common/queues/capacity.h"

#include <errno.h>
#include <jansson.h>

#define USER_MAPPINGS CAPACITY "queue-mappings"
#define PLACEMENT_RULES "yarn.scheduler.queue-placement-rules"
#define NAME_MAPPINGS PLACEMENT_RULES ".app-name"
#define JSON_TEXT CAPACITY "mapping-rule-json"
#define JSON_FILE CAPACITY "mapping-rule-json-file"

struct mappings {
    const struct reader *r;
    const char *key;
    struct mapping **tail;
};

static bool is_variable(const char *part)
{
    return words_have(
        WORDS("%user", "%primary_group", "%secondary_group", "%application", "%specified", "%default"), part);
}

/* What comes before the first variable must be a parent, or one that can be created. */
static void check_target(const struct mappings *m, const char *target)
{
    const struct queue_tree *tree = m->r->tree;
    const char *const *parts = words_split(&m->r->tree->arena, target, ".");
    size_t fixed = 0;
    struct key prefix = {""};
    for (; parts[fixed] && !is_variable(parts[fixed]); fixed++)
        prefix = key_printf("%s%s%s", prefix.text, fixed ? "." : "", parts[fixed]);
    if (parts[fixed] && fixed == 0)
        return;
    struct error err;
    char path[QUEUE_PATH_MAX];
    int rc = parts[fixed] ? capacity_expand(tree, prefix.text, path, &err)
                          : capacity_resolve(tree, target, true, path, &err);
    const struct queue_spec *queue = rc == 0 && parts[fixed] ? tree_at(tree, path) : NULL;
    if (queue && !queue->is_parent)
        rc = error_set(&err, -EINVAL, "%s is a leaf queue", path);
    else if (rc == 0 && parts[fixed] && !queue)
        rc = tree_check_creatable(tree, path, &err);
    if (rc < 0)
        key_error(m->r, m->key, "no application can be placed in %s: %s", target, err.text);
}

static void add(struct mappings *m, const struct mapping *mapping)
{
    struct queue_tree *tree = m->r->tree;
    struct mapping *added = arena_copy(&tree->arena, mapping, sizeof(*mapping));
    if (!added || tree->arena.failed)
        return;
    if (mapping->action == MAP_TO_TARGET)
        check_target(m, mapping->target);
    tree->needs_groups |= mapping->subject == MATCH_GROUP ||
                          (mapping->target && strstr(mapping->target, "_group")) ||
                          (mapping->pattern && strstr(mapping->pattern, "%primary_group"));
    *m->tail = added;
    m->tail = &added->next;
}

/* "u:USER:QUEUE" and "g:GROUP:QUEUE", or "NAME:QUEUE" for applications. */
static void read_legacy(struct mappings *m, const char *key, bool is_by_name)
{
    struct arena *arena = &m->r->tree->arena;
    m->key = key;
    for (const char *const *item = words_split(arena, key_text(m->r, key, ""), ",\n"); *item; item++) {
        const char *const *parts = words_split(arena, *item, ":");
        if (is_by_name ? words_count(parts) != 2
                       : words_count(parts) != 3 || !words_have(WORDS("u", "g"), *parts)) {
            key_error(m->r, key, "%s is not %s", *item,
                      is_by_name ? "NAME:QUEUE" : "u:USER:QUEUE or g:GROUP:QUEUE");
            continue;
        }
        struct mapping mapping = {
            .subject = is_by_name             ? MATCH_APPLICATION
                       : text_is(*parts, "u") ? MATCH_USER
                                              : MATCH_GROUP,
            .pattern = parts[is_by_name ? 0 : 1],
            .action = MAP_TO_TARGET,
            .fallback = MAP_TO_DEFAULT,
            .target = parts[is_by_name ? 1 : 2],
            .may_create = true,
        };
        if (text_is(mapping.pattern, is_by_name ? "%application" : "%user") && mapping.subject != MATCH_GROUP)
            mapping.pattern = NULL;
        add(m, &mapping);
    }
}

static const struct {
    const char *name;
    enum mapping_action action;
    const char *under_parent; /* The target beneath parentQueue, */
    const char *field;        /* or the field that holds it. */
} policies[] = {
    {"specified", MAP_TO_TARGET, "%specified", NULL},
    {"user", MAP_TO_TARGET, "%user", NULL},
    {"primaryGroup", MAP_TO_TARGET, "%primary_group", NULL},
    {"secondaryGroup", MAP_TO_TARGET, "%secondary_group", NULL},
    {"primaryGroupUser", MAP_TO_TARGET, "%primary_group.%user", NULL},
    {"secondaryGroupUser", MAP_TO_TARGET, "%secondary_group.%user", NULL},
    {"applicationName", MAP_TO_TARGET, "%application", NULL},
    {"custom", MAP_TO_TARGET, NULL, "customPlacement"},
    {"setDefaultQueue", MAP_SET_DEFAULT, NULL, "value"},
    {"defaultQueue", MAP_TO_DEFAULT, NULL, NULL},
    {"reject", MAP_REJECT, NULL, NULL},
};

static const char *field(const json_t *rule, const char *name, const char *fallback)
{
    const char *text = json_string_value(json_object_get(rule, name));
    return text ? text : fallback;
}

/* These two give what is wrong with the rule, or NULL. */
static const char *parse_policy(struct arena *arena, const json_t *rule, struct mapping *mapping)
{
    for (size_t i = 0; i < ARRAY_LEN(policies); i++) {
        if (!text_is(policies[i].name, field(rule, "policy", "")))
            continue;
        const char *parent = text_is(policies[i].name, "specified") ? NULL : field(rule, "parentQueue", NULL);
        mapping->action = policies[i].action;
        if (policies[i].under_parent)
            mapping->target = arena_printf(arena, "%s%s%s", parent ? parent : "", parent ? "." : "",
                                           policies[i].under_parent);
        if (policies[i].field &&
            !(mapping->target = arena_strdup(arena, field(rule, policies[i].field, NULL))))
            return arena_printf(arena, "lacks \"%s\"", policies[i].field);
        return NULL;
    }
    return "has no known \"policy\"";
}

static const char *parse_rule(struct arena *arena, const json_t *rule, struct mapping *mapping)
{
    int subject = words_find(WORDS("user", "group", "application"), field(rule, "type", ""));
    int fallback = words_find(WORDS("skip", "placeDefault", "reject"), field(rule, "fallbackResult", "skip"));
    const char *matches = field(rule, "matches", "");
    if (subject < 0)
        return "needs a \"type\" of user, group or application";
    if (fallback < 0)
        return "needs a \"fallbackResult\" of skip, placeDefault or reject";
    if (!*matches || (subject == MATCH_GROUP && text_is(matches, "*")))
        return "needs \"matches\", which for a group cannot be *";
    mapping->subject = (enum mapping_subject)subject;
    mapping->fallback = (enum mapping_action)fallback;
    mapping->pattern = subject == MATCH_USER && text_is(matches, "*") ? NULL : arena_strdup(arena, matches);
    mapping->may_create =
        !json_is_false(json_object_get(rule, "create")) && !text_is(field(rule, "create", ""), "false");
    return parse_policy(arena, rule, mapping);
}

static void read_json_rule(struct mappings *m, json_t *rule, size_t number)
{
    struct mapping mapping = {0};
    const char *mistake = parse_rule(&m->r->tree->arena, rule, &mapping);
    if (mistake)
        key_error(m->r, m->key, "rule %zu %s", number, mistake);
    else
        add(m, &mapping);
    for (void *at = json_object_iter(rule); at; at = json_object_iter_next(rule, at))
        if (!words_have(WORDS("type", "matches", "policy", "parentQueue", "fallbackResult", "create", "value",
                              "customPlacement"),
                        json_object_iter_key(at)))
            key_warn(m->r, m->key, "\"%s\" in rule %zu has no effect", json_object_iter_key(at), number);
}

static void read_json(struct mappings *m)
{
    const char *text = key_text(m->r, JSON_TEXT, NULL), *file = text ? NULL : key_text(m->r, JSON_FILE, NULL);
    m->key = text ? JSON_TEXT : JSON_FILE;
    if (!text && !file) {
        key_warn(m->r, JSON_TEXT, "the format is json, and there are no rules");
        return;
    }
    json_error_t error;
    json_t *document = text ? json_loads(text, 0, &error) : json_load_file(file, 0, &error);
    const json_t *rules = json_object_get(document, "rules");
    if (!document && error.line < 1)
        key_complain(m->r, severity_against_site(m->r->tree), m->key, "%s", error.text);
    else if (!document)
        key_error(m->r, m->key, "line %d of the JSON: %s", error.line, error.text);
    else if (!json_is_array(rules))
        key_warn(m->r, m->key, "it has no array of \"rules\"");
    for (size_t i = 0; i < json_array_size(rules); i++)
        read_json_rule(m, json_array_get(rules, i), i + 1);
    json_decref(document);
}

void capacity_read_mappings(const struct reader *r)
{
    struct mappings m = {.r = r, .tail = &r->tree->detail->mappings};
    r->tree->detail->mappings_override = key_bool(r, USER_MAPPINGS "-override.enable", false);
    for (const char *const *name = words_split(&r->tree->arena, key_text(r, PLACEMENT_RULES, ""), ","); *name;
         name++)
        if (!text_is(*name, "user-group") && !text_is(*name, "app-name"))
            key_complain(r, SEVERITY_REFUSED, PLACEMENT_RULES, "Heddle lacks the rule %s", *name);
    const char *format = key_text(r, CAPACITY "mapping-rule-format", "legacy");
    if (text_is(format, "json")) {
        read_json(&m);
    } else if (text_is(format, "legacy")) {
        read_legacy(&m, USER_MAPPINGS, false);
        read_legacy(&m, NAME_MAPPINGS, true);
    } else {
        key_error(r, CAPACITY "mapping-rule-format", "expected legacy or json");
    }
}
