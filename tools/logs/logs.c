/* heddle logs */
#include <string.h>

#include "proto/convert.h"
#include "tools/cli/text.h"
#include "tools/client/queries.h"
#include "tools/logs/view.h"

struct known_node {
    struct endpoint address;
    struct rpc_client *client;
    const char *problem; /* Asking again would cost a time-out for each container. */
    struct list link;
};

static struct known_node *node_get(const struct view *view, struct list *nodes,
                                   const struct endpoint *address)
{
    LIST_EACH(node, nodes, struct known_node, link)
        if (node_equal(&node->address, address))
            return node;
    struct known_node *node = ARENA_NEW(view->arena, struct known_node);
    if (!node || !(node->client = session_node_client(view->session, address)))
        return NULL;
    node->address = *address;
    list_append(nodes, &node->link);
    return node;
}

/* Returns whether there is more to show. What the node may have deleted is shown first, from the store. */
static bool show_reply(struct shown_container *container, const Pb__ContainerLogs *logs)
{
    struct view *view = container->view;
    struct log_stream *stream = &container->stream;
    bool is_unknown = !logs || logs->unknown;
    if (is_unknown && !container->has_run)
        return false;
    if (logs && logs->upload_mark && logs->upload_mark != stream->upload_mark) {
        stream->upload_mark = logs->upload_mark;
        view->has_seen_upload = true;
        view_read_store(view);
    }
    if (is_unknown) {
        view_set_problem(container, "the node no longer has its logs", false);
        return false;
    }
    for (size_t i = 0; i < logs->n_chunks; i++) {
        int rc = log_positions_advance(&stream->positions, logs->chunks[i]);
        if (rc < 0)
            view_set_problem(container, strerror(-rc), false);
        if (rc < 0 || view_show(container, logs->chunks[i]) < 0)
            return false;
    }
    return logs->more && logs->n_chunks > 0;
}

static bool show_some(struct shown_container *container, struct known_node *node)
{
    AUTO_ARENA struct arena arena = {0};
    struct wire_container_id id;
    Pb__LogCursor cursor = PB__LOG_CURSOR__INIT;
    cursor.container_id = wire_container_id(&id, container->stream.container);
    cursor.positions = container->stream.positions.files;
    cursor.n_positions = container->stream.positions.count;
    Pb__ReadLogsRequest request = PB__READ_LOGS_REQUEST__INIT;
    request.cursors = (Pb__LogCursor *[]){&cursor};
    request.n_cursors = 1;
    struct rpc_result result = {.message = node->problem};
    if (node->problem || rpc_client_call_wait(node->client, "readLogs", &request.base,
                                              &pb__read_logs_response__descriptor, &arena, &result) < 0) {
        view_set_problem(container, text_or_empty(result.message), true);
        node->problem = container->problem;
        return false;
    }
    const Pb__ReadLogsResponse *response = (const void *)result.response;
    return show_reply(container, response->n_containers ? response->containers[0] : NULL);
}

static void show_from_nodes(struct view *view)
{
    struct list nodes = {0};
    for (size_t i = 0; i < view_count(view) && !view->is_out_of_memory && !ferror(stdout); i++) {
        struct shown_container *container = view_at(view, i);
        if (!container->is_listed || container->problem ||
            container->stream.positions.storage == STORED_WHOLE)
            continue;
        struct known_node *node = node_get(view, &nodes, &container->stream.node);
        view->is_out_of_memory |= !node;
        while (node && show_some(container, node))
            continue;
    }
    LIST_EACH(node, &nodes, struct known_node, link)
        rpc_client_free(node->client);
}

/* Fails unless the ResourceManager lists the containers. The view is of use even then. */
static int open_view(struct view *view, struct error *err)
{
    const Pb__ApplicationReport *report;
    int rc = query_report(view->session, view->app, view->arena, &report, err);
    view->user = rc == 0 ? report->user : NULL;
    view->is_over = rc < 0 || report_is_over(report);
    stored_logs_new(view->session, view->app, view->user, &view->stored, &view->store_failure);
    rc = rc ?: view_list(view, err);
    view->needs_store |= rc < 0 || view->omitted_containers > 0;
    return rc;
}

static int show(struct view *view, struct error *err)
{
    struct error unlisted;
    bool is_listed = open_view(view, &unlisted) == 0;
    if (!is_listed && !(view->stored && stored_logs_are_enabled(view->stored)))
        return error_set(err, unlisted.code, "%s", unlisted.text);
    if (view->is_over || view->needs_store)
        view_read_store(view);
    int rc = 0;
    if (view->is_following && view->user)
        rc = view_follow(view, err);
    else
        show_from_nodes(view);
    if (rc < 0)
        return rc;
    if (view->needs_store)
        view_read_store(view);
    if (!is_listed && view_count(view) == 0 && view->store_failure.code == 0)
        return error_set(err, unlisted.code, "%s, and no aggregated logs of it are to be seen",
                         unlisted.text);
    rc = view_conclude(view, err);
    if (rc >= 0 && !is_listed && unlisted.code != -ENOENT && !(view->user && view->is_over))
        notice("only aggregated logs are shown: %s", unlisted.text);
    return rc ?: !is_listed && !view->is_over;
}

static int run(const struct args *args, struct error *err)
{
    bool wants_json = args_value(args, "--json") != NULL, follows = args_value(args, "--follow") != NULL;
    if (wants_json && follows)
        return error_set(err, BAD_USAGE, "--json prints one document at the end, so it cannot --follow");
    AUTO_SESSION struct session session;
    struct view view = {
        .session = &session, .arena = args->arena, .wants_json = wants_json, .is_following = follows};
    int rc = session_open_for_app(&session, args, &view.app, err) ?: show(&view, err);
    view_fini(&view);
    return rc;
}

const struct command logs_command = {
    .name = "logs",
    .operands = "APP",
    .summary = "Print the log files of an application's containers",
    .details = "Reads them from the nodes while those have them, and from the aggregated logs afterwards.\n",
    .examples = "  heddle logs application_1700000000000_0001 | less\n"
                "  heddle logs -f application_1700000000000_0001\n"
                "  heddle logs application_1700000000000_0001 --json | jq -j '.logs[] | select(.file == "
                "\"stdout\").text'\n",
    .flags = (const struct flag[]){{"--follow", NULL, "Go on printing until the application has ended", "-f"},
                                   {0}},
    .finds_cluster = true,
    .reports = true,
    .operand_count = 1,
    .run = run,
};
