#include "tools/report/downloads.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "proto/convert.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"

enum { MAX_NODES = 256, PATIENCE_MS = 3000 };

static void on_answer(void *context, const struct rpc_result *result)
{
    struct node_downloads *node = context;
    struct arena *arena = node->all->arena;
    node->all->pending--;
    node->is_silent = result->status < 0 && result->status != -EREMOTE;
    ProtobufCBinaryData bytes = result->raw;
    if (result->status == 0 && bytes.len > 0 && (bytes.data = arena_copy(arena, bytes.data, bytes.len)))
        node->answer = wire_unpack(&pb__get_downloads_response__descriptor, bytes, arena);
    node->all->file_count += node->answer ? node->answer->n_downloads : 0;
}

static void add_node(struct app_downloads *downloads, const Pb__NodeId *id)
{
    struct endpoint address;
    if (downloads->count == MAX_NODES || node_endpoint(id, &address) < 0)
        return;
    for (size_t i = 0; i < downloads->count; i++)
        if (node_equal(&downloads->nodes[i].node, &address))
            return;
    downloads->nodes[downloads->count++] =
        (struct node_downloads){.node = address, .is_silent = true, .all = downloads};
}

int downloads_query(const struct session *session, struct app_id app, struct arena *arena,
                    struct app_downloads *downloads, struct error *err)
{
    const Pb__GetUsageResponse *usage;
    *downloads = (struct app_downloads){ARENA_ARRAY(arena, struct node_downloads, MAX_NODES), .arena = arena};
    int rc = downloads->nodes ? query_usage(session, app, arena, &usage, err)
                              : error_sys(err, -ENOMEM, "ask the nodes");
    if (rc < 0)
        return rc;
    for (size_t i = 0; i < usage->n_containers; i++)
        if (!usage->containers[i]->finished && !usage->containers[i]->usage)
            add_node(downloads, usage->containers[i]->node_id);
    Pb__ApplicationId id;
    Pb__GetDownloadsRequest request = PB__GET_DOWNLOADS_REQUEST__INIT;
    request.application_id = wire_app_id(&id, app);
    for (struct node_downloads *node = downloads->nodes; node < downloads->nodes + downloads->count; node++)
        if ((node->client = session_node_client(session, &node->node)) &&
            rpc_client_call(node->client, "getDownloads", &request.base, NULL, on_answer, node) == 0)
            downloads->pending++;
    int64_t deadline_ms = clock_monotonic_ms() + PATIENCE_MS;
    for (int64_t left_ms; downloads->pending > 0 && (left_ms = deadline_ms - clock_monotonic_ms()) > 0;)
        loop_turn(session->loop, left_ms);
    for (size_t i = 0; i < downloads->count; i++)
        rpc_client_free(downloads->nodes[i].client);
    return 0;
}

static json_t *download_json(const struct endpoint *node, const Pb__Download *item)
{
    return json_pack(
        "{so so sI so so sI so sI sI so}", "node", json_text(endpoint_text(node).text), "container",
        json_text(container_id_text(container_id_from_wire(item->container_id)).text), "containers",
        (json_int_t)item->container_count, "url", item->url ? json_text(item->url) : json_null(), "state",
        json_text(item->state), "bytes", (json_int_t)item->done_bytes, "total_bytes",
        item->has_total_bytes ? json_integer((json_int_t)item->total_bytes) : json_null(), "bytes_per_second",
        (json_int_t)item->bytes_per_second, "failed_attempts", (json_int_t)item->failed_attempts,
        "last_failure", item->last_failure ? json_text(item->last_failure) : json_null());
}

json_t *downloads_json(const struct app_downloads *downloads)
{
    json_t *list = json_array();
    for (size_t i = 0; i < downloads->count; i++) {
        const struct node_downloads *node = &downloads->nodes[i];
        for (size_t k = 0; node->answer && k < node->answer->n_downloads; k++)
            json_push(&list, download_json(&node->node, node->answer->downloads[k]));
    }
    return list;
}

static void describe(const struct endpoint *node, const Pb__Download *item, struct buf *line)
{
    const char *state = text_or_empty(item->state);
    buf_puts(line, container_id_text(container_id_from_wire(item->container_id)).text);
    if (item->container_count > 1)
        buf_printf(line, " and %u more", item->container_count - 1);
    buf_printf(line, " on %s wait%s for %s: %s, %s", endpoint_text(node).text,
               item->container_count > 1 ? "" : "s", item->url ?: "a file",
               strcmp(state, "held") == 0 ? "held back for another download" : state,
               bytes_text(item->done_bytes).text);
    if (item->has_total_bytes)
        buf_printf(line, " of %s", bytes_text(item->total_bytes).text);
    if (strcmp(state, "downloading") == 0 || strcmp(state, "unpacking") == 0)
        buf_printf(line, " at %s/s", bytes_text(item->bytes_per_second).text);
    buf_puts(line, ".");
    if (item->last_failure)
        buf_printf(line, " The last attempt failed: %s", item->last_failure);
}

void downloads_describe(const struct app_downloads *downloads, void (*on_line)(const char *line))
{
    for (size_t i = 0; i < downloads->count; i++) {
        const struct node_downloads *node = &downloads->nodes[i];
        struct endpoint_text name = endpoint_text(&node->node);
        for (size_t k = 0; node->answer && k < node->answer->n_downloads; k++) {
            AUTO_BUF struct buf line = {0};
            describe(&node->node, node->answer->downloads[k], &line);
            on_line(buf_text(&line));
        }
        if (node->answer && node->answer->omitted > 0)
            on_line(arena_printf(downloads->arena, "%u more files are awaited on %s.", node->answer->omitted,
                                 name.text));
        if (node->is_silent)
            on_line(arena_printf(downloads->arena, "%s does not say whether its containers wait for files.",
                                 name.text));
    }
}
