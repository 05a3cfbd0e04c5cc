#include "perf/load/script/script.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "perf/load/options.h"

enum { COUNT_MAX = 1000000, TIME_MAX_MS = 86400000 };

struct reader {
    struct script *script;
    struct arena *arena;
    struct error *err;
    int64_t submitted, registered; /* By the steps so far. */
};

static bool unpack(struct reader *reader, json_t *json, const char *format, ...)
{
    json_error_t error;
    va_list fields;
    va_start(fields, format);
    int rc = json_vunpack_ex(json, &error, JSON_STRICT, format, fields);
    va_end(fields);
    return rc == 0 || !error_set(reader->err, -EINVAL, "%s", error.text);
}

static bool take(struct reader *reader, const char *key, json_int_t value, int64_t min, int64_t max,
                 int64_t *out)
{
    *out = value;
    return (value >= min && value <= max) ||
           !error_set(reader->err, -EINVAL, "%s is %lld: expected %" PRId64 " to %" PRId64, key, value, min,
                      max);
}

static bool take_size(struct reader *reader, json_int_t mb, json_int_t vcores, struct resource *size)
{
    return take(reader, "mb", mb, 1, INT32_MAX, &size->amount[RESOURCE_MEMORY]) &&
           take(reader, "vcores", vcores, 1, INT32_MAX, &size->amount[RESOURCE_VCORES]);
}

/* Returns the items, or NULL after an error. */
static void *read_list(struct reader *reader, const char *key, json_t *list, size_t item_size,
                       bool (*read_item)(struct reader *, json_t *, void *), int64_t *count)
{
    *count = (int64_t)json_array_size(list);
    if (*count == 0 || *count > NODES_MAX) {
        error_set(reader->err, -EINVAL, "%s: expected a list of 1 to %d items", key, NODES_MAX);
        return NULL;
    }
    char *items = arena_array(reader->arena, (size_t)*count, item_size);
    for (size_t i = 0; items && i < (size_t)*count; i++) {
        if (!read_item(reader, json_array_get(list, i), items + i * item_size)) {
            error_prefix(reader->err, "%s[%zu]", key, i);
            return NULL;
        }
    }
    return items;
}

static bool read_node(struct reader *reader, json_t *json, void *item)
{
    struct script_node *node = item;
    json_int_t mb, vcores;
    const char *rack = "/default-rack";
    if (!unpack(reader, json, "{s:I, s:I, s?s}", "mb", &mb, "vcores", &vcores, "rack", &rack))
        return false;
    node->rack = arena_strdup(reader->arena, rack);
    return take_size(reader, mb, vcores, &node->size);
}

static bool read_app(struct reader *reader, json_t *json, void *item)
{
    struct script_app *app = item;
    json_int_t mb, vcores;
    const char *user, *queue;
    if (!unpack(reader, json, "{s:s, s:s, s:I, s:I}", "user", &user, "queue", &queue, "mb", &mb, "vcores",
                &vcores))
        return false;
    app->user = arena_strdup(reader->arena, user);
    app->queue = arena_strdup(reader->arena, queue);
    return take_size(reader, mb, vcores, &app->size);
}

static bool read_task(struct reader *reader, json_t *json, void *item)
{
    struct script_task *task = item;
    json_int_t app, at_ms, ms, node;
    json_t *nodes;
    if (!unpack(reader, json, "{s:I, s:I, s:I, s:o}", "app", &app, "at_ms", &at_ms, "ms", &ms, "nodes",
                &nodes))
        return false;
    task->node_count = json_array_size(nodes);
    if (!json_is_array(nodes) || task->node_count > TASK_HOSTS_MAX)
        return !error_set(reader->err, -EINVAL, "nodes: expected a list of at most %d", TASK_HOSTS_MAX);
    for (size_t i = 0; i < task->node_count; i++)
        if (!unpack(reader, json_array_get(nodes, i), "I", &node) ||
            !take(reader, "a node", node, 0, reader->script->node_count - 1, &task->nodes[i]))
            return false;
    return take(reader, "app", app, 0, reader->submitted - 1, &task->app) &&
           take(reader, "at_ms", at_ms, 0, TIME_MAX_MS, &task->at_ms) &&
           take(reader, "ms", ms, 0, TIME_MAX_MS, &task->run_ms);
}

static int compare_times(const void *a, const void *b)
{
    return (int)(((const struct script_task *)a)->at_ms - ((const struct script_task *)b)->at_ms);
}

static bool read_work(struct reader *reader, json_t *json, struct step *step)
{
    json_t *name, *tasks;
    if (!unpack(reader, json, "{s:o, s:o}", "do", &name, "tasks", &tasks))
        return false;
    step->tasks = read_list(reader, "tasks", tasks, sizeof(*step->tasks), read_task, &step->count);
    if (step->tasks)
        qsort(step->tasks, (size_t)step->count, sizeof(*step->tasks), compare_times);
    return step->tasks;
}

/* A step that brings in the next few of `total` applications or nodes. */
static bool read_joining(struct reader *reader, json_t *json, struct step *step, int64_t total,
                         int64_t *joined)
{
    json_t *name;
    json_int_t count;
    if (!unpack(reader, json, "{s:o, s:I}", "do", &name, "count", &count) ||
        !take(reader, "count", count, 1, total - *joined, &step->count))
        return false;
    *joined += count;
    return true;
}

static bool read_step(struct reader *reader, json_t *json, void *item)
{
    static const char *const names[] = {
        [STEP_SUBMIT] = "submit",   [STEP_REGISTER] = "register",   [STEP_ASK] = "ask",
        [STEP_RELEASE] = "release", [STEP_TURN_OVER] = "turn-over", [STEP_FINISH] = "finish",
        [STEP_WORK] = "work",       [STEP_REPORT] = "report",
    };
    struct step *step = item;
    const char *name;
    json_int_t app, count;
    if (!unpack(reader, json, "{s:s *}", "do", &name))
        return false;
    while (strcmp(name, names[step->kind]) != 0)
        if (++step->kind == ARRAY_LEN(names))
            return !error_set(reader->err, -EINVAL, "\"%s\" is not a step", name);
    switch (step->kind) {
    case STEP_SUBMIT:
        return read_joining(reader, json, step, reader->script->app_count, &reader->submitted);
    case STEP_REGISTER:
        return read_joining(reader, json, step, reader->script->node_count, &reader->registered);
    case STEP_WORK:
        return read_work(reader, json, step);
    case STEP_REPORT:
        return unpack(reader, json, "{s:s}", "do", &name);
    case STEP_FINISH:
        return unpack(reader, json, "{s:s, s:I}", "do", &name, "app", &app) &&
               take(reader, "app", app, 0, reader->submitted - 1, &step->app);
    default:
        return unpack(reader, json, "{s:s, s:I, s:I}", "do", &name, "app", &app, "count", &count) &&
               take(reader, "app", app, 0, reader->submitted - 1, &step->app) &&
               take(reader, "count", count, 1, COUNT_MAX, &step->count);
    }
}

static bool read_beat_order(struct reader *reader, const json_t *json)
{
    struct script *script = reader->script;
    size_t count = (size_t)script->node_count;
    bool *is_listed = ARENA_ARRAY(reader->arena, bool, count), is_whole = json_array_size(json) == count;
    if (!is_listed || !(script->beat_order = ARENA_ARRAY(reader->arena, int64_t, count)))
        return false;
    for (size_t i = 0; is_whole && i < count; i++) {
        const json_t *item = json_array_get(json, i);
        int64_t node = script->beat_order[i] = json_is_integer(item) ? json_integer_value(item) : -1;
        is_whole = node >= 0 && node < script->node_count && !is_listed[node];
        if (is_whole)
            is_listed[node] = true;
    }
    return is_whole || !error_set(reader->err, -EINVAL, "beat_order must list each node once");
}

static bool read_script(struct reader *reader, json_t *json)
{
    struct script *script = reader->script;
    json_t *nodes, *apps, *steps, *order = NULL;
    if (!unpack(reader, json, "{s:o, s:o, s:o, s?o}", "nodes", &nodes, "apps", &apps, "steps", &steps,
                "beat_order", &order))
        return false;
    script->nodes = read_list(reader, "nodes", nodes, sizeof(*script->nodes), read_node, &script->node_count);
    if (script->nodes)
        script->apps = read_list(reader, "apps", apps, sizeof(*script->apps), read_app, &script->app_count);
    if (script->apps)
        script->steps =
            read_list(reader, "steps", steps, sizeof(*script->steps), read_step, &script->step_count);
    return script->steps && (!order || read_beat_order(reader, order));
}

int script_read(const char *path, struct arena *arena, struct script *script, struct error *err)
{
    json_error_t error;
    json_t *json = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!json && error.line < 0)
        return error_set(err, -EINVAL, "%s", error.text);
    if (!json)
        return error_set(err, -EINVAL, "%s:%d: %s", path, error.line, error.text);
    *script = (struct script){0};
    error_set(err, -ENOMEM, "out of memory");
    bool is_read = read_script(&(struct reader){.script = script, .arena = arena, .err = err}, json);
    json_decref(json);
    if (is_read && !arena->failed)
        return 0;
    error_prefix(err, "%s", path);
    return err->code;
}
