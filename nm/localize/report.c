#include "nm/localize/report.h"

#include <string.h>

#include "common/utf8.h"
#include "proto/convert.h"

enum { MAX_DOWNLOADS = 100 };

struct report {
    Pb__GetDownloadsResponse response;
    struct table seen; /* Pb__Download items, by the address of their download. */
    bool shows_names;
    struct arena *arena;
};

static const char *state_of(const struct download *download)
{
    static const char *const phases[] = {
        [FETCH_ASKING] = "connecting", [FETCH_MOVING] = "downloading", [FETCH_UNPACKING] = "unpacking"};
    switch (download->ticket.state) {
    case TICKET_WAITING:
        return "queued";
    case TICKET_HELD:
        return "held";
    case TICKET_RUNNING:
        return phases[MIN(download->progress.phase, FETCH_UNPACKING)];
    default:
        return "retrying";
    }
}

static char *wire_text(const char *text, struct arena *arena)
{
    AUTO_BUF struct buf repaired = {0};
    utf8_repair(&repaired, (const uint8_t *)text, strlen(text));
    return arena_strdup(arena, buf_text(&repaired));
}

static Pb__Download *describe(const struct report *report, const struct download *download,
                              struct container_id container)
{
    Pb__Download *item = wire_new(&pb__download__descriptor, report->arena);
    struct wire_container_id *id = ARENA_NEW(report->arena, struct wire_container_id);
    if (!item || !id)
        return NULL;
    item->container_id = wire_container_id(id, container);
    item->state = (char *)state_of(download);
    item->total_bytes = download->progress.total_bytes ?: download->declared_bytes;
    item->has_total_bytes = item->total_bytes > 0;
    PB_SET(item, done_bytes, download->ticket.state == TICKET_OUT ? 0 : download->progress.done_bytes);
    PB_SET(item, bytes_per_second, download->ticket.state == TICKET_RUNNING ? download->bytes_per_second : 0);
    PB_SET(item, failed_attempts, download->failures);
    if (report->shows_names)
        item->url = wire_text(download->url, report->arena);
    if (report->shows_names && download->last_failure)
        item->last_failure = wire_text(download->last_failure, report->arena);
    return item;
}

static void add(struct report *report, const struct download *download, struct container_id container)
{
    static Pb__Download left_out;
    Pb__GetDownloadsResponse *response = &report->response;
    uint64_t hash = hash_u64((uintptr_t)download);
    Pb__Download *item = table_find(&report->seen, hash, NULL, NULL);
    if (!item) {
        item = response->n_downloads < MAX_DOWNLOADS ? describe(report, download, container) : &left_out;
        if (!item || table_add(&report->seen, hash, item) < 0) {
            report->arena->failed = true;
            return;
        }
        if (item == &left_out)
            PB_SET(response, omitted, response->omitted + 1);
        else
            response->downloads[response->n_downloads++] = item;
    }
    if (item != &left_out)
        PB_SET(item, container_count, item->container_count + 1);
}

static void add_all(struct report *report, const struct app *app, bool with_process)
{
    LIST_EACH(container, &app->containers, struct container, app_link) {
        const struct localization *localization = &container->localization;
        for (size_t i = 0; localization->pending > 0 && i < localization->count; i++) {
            const struct download *download = localization_download(localization, i);
            if (download && (download->child.tag != 0) == with_process)
                add(report, download, container->id);
        }
    }
}

void downloads_report(const struct containers *node, struct rpc_call *call)
{
    const Pb__GetDownloadsRequest *request = (const void *)call->request;
    const struct access *access = &node->settings->access;
    const struct app *app = containers_find_app(node, app_id_from_wire(request->application_id));
    struct report report = {.response = PB__GET_DOWNLOADS_RESPONSE__INIT, .arena = &call->arena};
    report.response.downloads = ARENA_ARRAY(&call->arena, Pb__Download *, MAX_DOWNLOADS);
    if (app && report.response.downloads) {
        /* Groups are not asked for, because that may block. */
        report.shows_names = !access->has_acls || strcmp(call->user, app->user) == 0 ||
                             admins_include(&access->admins, &(struct identity){.user = call->user});
        add_all(&report, app, true);
        add_all(&report, app, false);
    }
    table_fini(&report.seen);
    if (call->arena.failed)
        rpc_fail(call, EXCEPTION_RETRIABLE, "The NodeManager is out of memory");
    else
        rpc_reply(call, &report.response.base);
}
