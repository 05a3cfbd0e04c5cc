/* heddle logs */
#include <inttypes.h>
#include <string.h>

#include "proto/convert.h"
#include "tools/cli/text.h"
#include "tools/client/follow.h"
#include "tools/report/amounts.h"

struct reader {
    const struct session *session;
    struct list nodes;
    json_t *files; /* For --json. */
    bool wants_json;
    bool line_is_open;
};

struct known_node {
    struct endpoint address;
    struct rpc_client *client;
    bool is_silent; /* Asking again would cost a time-out for each container. */
    struct list link;
};

/* The log file that is being read. */
struct current {
    const Pb__ContainerRecord *record;
    char *file;
    struct buf content; /* For --json, since a character may span two chunks. */
};

static struct known_node *node_get(struct reader *reader, const struct endpoint *address)
{
    LIST_EACH(node, &reader->nodes, struct known_node, link)
        if (node_equal(&node->address, address))
            return node;
    struct known_node *node = ARENA_NEW(reader->session->arena, struct known_node);
    if (!node || !(node->client = session_node_client(reader->session, address)))
        return NULL;
    node->address = *address;
    list_append(&reader->nodes, &node->link);
    return node;
}

static void end_file(struct reader *reader, struct current *current)
{
    const Pb__ContainerRecord *record = current->record;
    if (current->file && reader->wants_json)
        json_push(
            &reader->files,
            json_pack(
                "{ss sb so so so}", "container",
                container_id_text(container_id_from_wire(record->container_id)).text, "am", record->am,
                "node", json_text(node_text(record->node_id).text), "file", json_text(current->file), "text",
                current->content.failed ? NULL : json_bytes(current->content.data, current->content.len)));
    if (reader->line_is_open)
        putchar('\n');
    reader->line_is_open = false;
    buf_fini(&current->content);
    free(current->file);
    current->file = NULL;
}

static int show_chunk(struct reader *reader, struct current *current, const Pb__LogChunk *chunk)
{
    if (!current->file || strcmp(current->file, chunk->file) != 0) {
        end_file(reader, current);
        AUTO_BUF struct buf name = {0};
        text_escape(&name, chunk->file);
        if (!(current->file = strdup(chunk->file)))
            return -ENOMEM;
        if (!reader->wants_json)
            printf("==> %s/%s%s <==\n",
                   container_id_text(container_id_from_wire(current->record->container_id)).text,
                   buf_text(&name), chunk->offset ? " (continued)" : "");
    }
    if (reader->wants_json) {
        buf_append(&current->content, chunk->data.data, chunk->data.len);
    } else if (chunk->data.len) {
        fwrite(chunk->data.data, 1, chunk->data.len, stdout);
        reader->line_is_open = chunk->data.data[chunk->data.len - 1] != '\n';
    }
    return 0;
}

/* Returns 1 if there is more to read. */
static int read_some(struct reader *reader, struct known_node *node, struct current *current,
                     struct log_positions *positions, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    Pb__LogCursor cursor = PB__LOG_CURSOR__INIT;
    cursor.container_id = current->record->container_id;
    cursor.positions = positions->files;
    cursor.n_positions = positions->count;
    Pb__ReadLogsRequest request = PB__READ_LOGS_REQUEST__INIT;
    request.cursors = (Pb__LogCursor *[]){&cursor};
    request.n_cursors = 1;
    struct rpc_result result;
    int rc = rpc_client_call_wait(node->client, "readLogs", &request.base,
                                  &pb__read_logs_response__descriptor, &arena, &result);
    node->is_silent = rc < 0;
    if (rc < 0)
        return error_set(err, rc, "%s", text_or_empty(result.message));

    const Pb__ReadLogsResponse *response = (const void *)result.response;
    const Pb__ContainerLogs *logs = response->n_containers ? response->containers[0] : NULL;
    if (!logs || logs->unknown) {
        bool never_ran = !current->record->usage;
        return never_ran ? 0 : error_set(err, -ENOENT, "the node no longer has its logs");
    }
    for (size_t i = 0; i < logs->n_chunks; i++)
        if ((rc = log_positions_advance(positions, logs->chunks[i])) < 0 ||
            (rc = show_chunk(reader, current, logs->chunks[i])) < 0)
            return error_sys(err, rc, "read its logs");
    return logs->more && logs->n_chunks > 0 && !ferror(stdout);
}

static bool show_container(struct reader *reader, const Pb__ContainerRecord *record)
{
    struct endpoint address;
    struct known_node *node =
        node_endpoint(record->node_id, &address) == 0 ? node_get(reader, &address) : NULL;
    if (node && node->is_silent)
        return false;
    struct current current = {.record = record};
    struct log_positions positions = {0};
    struct error err;
    int rc = node ? 1 : error_set(&err, -EINVAL, "its node cannot be asked");
    while (rc > 0)
        rc = read_some(reader, node, &current, &positions, &err);
    end_file(reader, &current);
    arena_fini(&positions.arena);
    if (rc < 0)
        notice("%s on %s: %s",
               node && node->is_silent ? "containers"
                                       : container_id_text(container_id_from_wire(record->container_id)).text,
               node_text(record->node_id).text, err.text);
    return rc == 0;
}

static int run(const struct args *args, struct error *err)
{
    AUTO_SESSION struct session session;
    struct app_id app;
    const Pb__GetUsageResponse *list;
    int rc = session_open_for_app(&session, args, &app, err);
    if (rc < 0 || (rc = query_usage(&session, app, args->arena, &list, err)) < 0)
        return rc;

    struct reader reader = {.session = &session, .wants_json = args_value(args, "--json") != NULL};
    reader.files = reader.wants_json ? json_array() : NULL;
    bool is_whole = true;
    for (size_t i = 0; i < list->n_containers; i++)
        is_whole &= show_container(&reader, list->containers[i]);
    LIST_EACH(node, &reader.nodes, struct known_node, link)
        rpc_client_free(node->client);
    if (list->n_containers == 0)
        notice("%s has had no container", app_id_text(app).text);
    if (list->omitted_containers)
        notice("%" PRId64 " finished containers are no longer listed, so their logs are not shown",
               list->omitted_containers);
    if (reader.wants_json && (rc = json_print(json_pack("{so}", "logs", reader.files), err)) < 0)
        return rc;
    return !is_whole;
}

const struct command logs_command = {
    .name = "logs",
    .operands = "APP",
    .summary = "Print the log files of an application's containers",
    .details = "Works while the application runs, and afterwards for as long as its nodes keep the files.\n",
    .examples = "  heddle logs application_1700000000000_0001 | less\n"
                "  heddle logs application_1700000000000_0001 --json | jq -j '.logs[] | select(.file == "
                "\"stdout\").text'\n",
    .finds_cluster = true,
    .reports = true,
    .operand_count = 1,
    .run = run,
};
