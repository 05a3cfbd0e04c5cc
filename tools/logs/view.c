#include "tools/logs/view.h"

#include <inttypes.h>
#include <string.h>

#include "proto/convert.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"
#include "tools/client/queries.h"

/* Gathered whole, since a character may span two chunks. */
struct json_file {
    const char *name;
    uint64_t identity;
    size_t serial;
    struct buf content;
};

static struct json_file *files_of(const struct shown_container *container, size_t *count)
{
    *count = container->files.len / sizeof(struct json_file);
    return (void *)container->files.data;
}

void view_fini(struct view *view)
{
    for (size_t i = 0, count; i < view_count(view); i++) {
        struct shown_container *container = view_at(view, i);
        for (struct json_file *files = files_of(container, &count); count > 0;)
            buf_fini(&files[--count].content);
        buf_fini(&container->files);
        arena_fini(&container->stream.positions.arena);
    }
    table_fini(&view->by_id);
    buf_fini(&view->containers);
    buf_fini(&view->current_file);
    stored_logs_free(view->stored);
}

static bool has_id(const void *container, const void *id)
{
    return container_id_equal(((const struct shown_container *)container)->stream.container,
                              *(const struct container_id *)id);
}

static struct shown_container *container_get(struct view *view, struct container_id id, const char *node)
{
    struct shown_container *container = table_find(&view->by_id, container_id_hash(id), has_id, &id);
    if (container)
        return container;
    if ((container = ARENA_NEW(view->arena, struct shown_container))) {
        container->view = view;
        container->stream = (struct log_stream){.container = id, .user = view->user, .keeps_positions = true};
        container->node = arena_strdup(view->arena, node) ?: "";
        buf_append(&view->containers, &container, sizeof(struct shown_container *));
    }
    if (container && !view->containers.failed &&
        table_add(&view->by_id, container_id_hash(id), container) == 0)
        return container;
    view->is_out_of_memory = true;
    return NULL;
}

int view_list(struct view *view, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    const Pb__GetUsageResponse *list;
    int rc = query_usage(view->session, view->app, &arena, &list, err);
    if (rc < 0)
        return rc;
    for (size_t i = 0; i < list->n_containers; i++) {
        const Pb__ContainerRecord *record = list->containers[i];
        struct shown_container *container = container_get(view, container_id_from_wire(record->container_id),
                                                          node_text(record->node_id).text);
        if (!container)
            return error_sys(err, -ENOMEM, "list the containers");
        if (node_endpoint(record->node_id, &container->stream.node) < 0)
            view_set_problem(container, "its node cannot be asked", false);
        container->is_listed = true;
        container->is_am = record->am;
        container->is_finished = record->finished;
        container->has_run = record->usage != NULL;
    }
    view->has_list = true;
    view->omitted_containers = list->omitted_containers;
    return 0;
}

void view_set_problem(struct shown_container *container, const char *problem, bool is_node_problem)
{
    struct view *view = container->view;
    container->problem = arena_printf(view->arena, "%.*s", (int)strcspn(problem, "\n"), problem) ?: "";
    container->is_node_problem = is_node_problem;
    view->needs_store = true;
}

/* ---- Output ---- */

static int gather(struct shown_container *container, const Pb__LogChunk *chunk)
{
    size_t count;
    struct json_file *files = files_of(container, &count), *file = NULL;
    for (size_t i = count; !file && i-- > 0;)
        if (chunk->identity ? files[i].identity == chunk->identity : strcmp(files[i].name, chunk->file) == 0)
            file = &files[i];
    if (!file) {
        const char *name = arena_strdup(container->view->arena, chunk->file);
        if (!name || !(file = (void *)buf_extend(&container->files, sizeof(*file))))
            return -ENOMEM;
        *file = (struct json_file){.name = name, .identity = chunk->identity, .serial = count};
    }
    buf_append(&file->content, chunk->data.data, chunk->data.len);
    return file->content.failed ? -ENOMEM : 0;
}

static void close_line(struct view *view)
{
    if (view->line_is_open)
        putchar('\n');
    view->line_is_open = false;
}

int view_show(struct shown_container *container, const Pb__LogChunk *chunk)
{
    struct view *view = container->view;
    if (chunk->data.len == 0)
        return 0;
    if (view->wants_json) {
        view->is_out_of_memory |= gather(container, chunk) < 0;
        return view->is_out_of_memory ? -ENOMEM : 0;
    }
    if (view->current != container || view->current_identity != chunk->identity ||
        strcmp(buf_text(&view->current_file), chunk->file) != 0) {
        AUTO_BUF struct buf name = {0};
        text_escape(&name, chunk->file);
        close_line(view);
        printf("==> %s/%s%s <==\n", container_id_text(container->stream.container).text, buf_text(&name),
               chunk->offset ? " (continued)" : "");
        view->current = container;
        view->current_identity = chunk->identity;
        view->current_file.len = 0;
        buf_puts(&view->current_file, chunk->file);
    }
    fwrite(chunk->data.data, 1, chunk->data.len, stdout);
    view->line_is_open = chunk->data.data[chunk->data.len - 1] != '\n';
    return ferror(stdout) ? -EPIPE : 0;
}

static struct log_positions *positions_of(void *context, struct container_id id, const char *node)
{
    struct view *view = context;
    struct shown_container *container = container_get(view, id, node);
    view->has_seen_upload = true;
    return container ? &container->stream.positions : NULL;
}

static int on_stored_chunk(void *context, struct log_positions *positions, const Pb__LogChunk *chunk)
{
    struct view *view = context;
    Pb__LogChunk shown = *chunk;
    if (view->is_following) /* The headers are then those that the nodes' bytes get. */
        shown.identity = shown.offset = 0;
    return view_show(CONTAINER_OF(positions, struct shown_container, stream.positions), &shown);
}

void view_read_store(struct view *view)
{
    struct stored_visitor visitor = {positions_of, on_stored_chunk, view};
    if (view->stored && stored_logs_read(view->stored, NULL, &visitor, &view->store_failure) == 0)
        view->store_failure.code = 0;
}

static int by_id(const void *a, const void *b)
{
    return container_id_compare((*(struct shown_container *const *)a)->stream.container,
                                (*(struct shown_container *const *)b)->stream.container);
}

static int by_name(const void *a, const void *b)
{
    const struct json_file *x = a, *y = b;
    return strcmp(x->name, y->name) ?: (x->serial > y->serial) - (x->serial < y->serial);
}

static int print_json(struct view *view, struct error *err)
{
    json_t *list = json_array();
    for (size_t i = 0, count; i < view_count(view); i++) {
        const struct shown_container *container = view_at(view, i);
        struct json_file *files = files_of(container, &count);
        if (count > 0)
            qsort(files, count, sizeof(*files), by_name);
        for (struct json_file *file = files; count-- > 0; buf_fini(&file++->content))
            json_push(&list, json_pack("{ss so so so so}", "container",
                                       container_id_text(container->stream.container).text, "am",
                                       container->is_listed ? json_boolean(container->is_am) : json_null(),
                                       "node", json_text(container->node), "file", json_text(file->name),
                                       "text", json_bytes(file->content.data, file->content.len)));
    }
    return json_print(json_pack("{so}", "logs", list), err);
}

/* ---- What is missing ---- */

static bool is_missing(const struct shown_container *container)
{
    enum log_storage storage = container->stream.positions.storage;
    return container->problem && storage < STORED_WHOLE &&
           !(storage == STORED_BY_STOCK && container->view->is_over);
}

static bool tell_problems(const struct view *view)
{
    struct table told_nodes = {0};
    size_t left_out = 0;
    bool is_whole = true;
    for (size_t i = 0; i < view_count(view); i++) {
        struct shown_container *container = view_at(view, i);
        const struct log_positions *positions = &container->stream.positions;
        uint64_t node = hash_string(container->node);
        left_out += positions->storage == STORED_NEVER && positions->count == 0;
        if (!is_missing(container) ||
            (container->is_node_problem && table_find(&told_nodes, node, NULL, NULL)))
            continue;
        if (container->is_node_problem)
            table_add(&told_nodes, node, container);
        notice("%s on %s: %s",
               container->is_node_problem ? "containers"
                                          : container_id_text(container->stream.container).text,
               container->node, container->problem);
        is_whole = false;
    }
    table_fini(&told_nodes);
    if (left_out > 0)
        notice("the log aggregation policy has kept nothing of %zu container%s", left_out,
               left_out == 1 ? "" : "s");
    return is_whole;
}

int view_conclude(struct view *view, struct error *err)
{
    close_line(view);
    fflush(stdout);
    if (view->is_out_of_memory)
        return error_sys(err, -ENOMEM, "read the logs");
    if (view_count(view) > 0)
        qsort(view->containers.data, view_count(view), sizeof(struct shown_container *), by_id);
    bool is_whole = tell_problems(view),
         is_aggregated = view->stored && stored_logs_are_enabled(view->stored);
    /* The aggregated logs do not matter if the nodes had everything. */
    if (view->store_failure.code < 0 &&
        (view->has_seen_upload || (view->needs_store && (is_aggregated || !view->stored)))) {
        notice("aggregated logs cannot be read: %s", view->store_failure.text);
        is_whole = false;
    }
    if (view->has_list && view_count(view) == 0 && !view->omitted_containers)
        notice("%s has had no container", app_id_text(view->app).text);
    if (view->omitted_containers)
        notice("%" PRId64 " finished containers are no longer listed, so their logs are %s",
               view->omitted_containers, is_aggregated ? "shown only once they are aggregated" : "not shown");
    return (view->wants_json ? print_json(view, err) : 0) ?: !is_whole;
}
