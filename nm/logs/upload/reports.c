#include <string.h>

#include "common/log.h"
#include "common/utf8.h"
#include "nm/logs/upload/state.h"
#include "proto/convert.h"

enum { TEXT_MAX_BYTES = 1024, REPORTS_PER_HEARTBEAT = 256 };

struct report {
    struct app_id app;
    Pb__LogAggregationStatus status;
    char *text;
    bool is_sent;
    struct list link;
};

static bool is_about(const void *report, const void *app)
{
    return app_id_equal(((const struct report *)report)->app, *(const struct app_id *)app);
}

static void drop(struct aggregator *self, struct report *report)
{
    table_remove(&self->reports, app_id_hash(report->app), report);
    list_remove(&report->link);
    free(report->text);
    free(report);
}

void report_set(struct aggregator *self, struct app_id app, Pb__LogAggregationStatus status, const char *text)
{
    struct report *report = table_find(&self->reports, app_id_hash(app), is_about, &app);
    if (report)
        drop(self, report);
    if (!(report = malloc(sizeof(*report))) || table_add(&self->reports, app_id_hash(app), report) < 0) {
        log_warn("There is no memory to report on the logs of %s", app_id_text(app).text);
        free(report);
        return;
    }
    struct buf repaired = {0};
    utf8_repair(&repaired, (const uint8_t *)text, strnlen(text, TEXT_MAX_BYTES));
    *report = (struct report){.app = app, .status = status, .text = buf_take(&repaired)};
    list_append(&self->unheard, &report->link);
}

void aggregator_report(struct aggregator *self, Pb__NodeHeartbeatRequest *request, struct arena *arena)
{
    if (!aggregator_has_news(self))
        return;
    size_t most = MIN(self->reports.count, REPORTS_PER_HEARTBEAT), count = 0;
    Pb__LogAggregationReport **wires = ARENA_ARRAY(arena, Pb__LogAggregationReport *, most);
    Pb__ApplicationId *ids = ARENA_ARRAY(arena, Pb__ApplicationId, most);
    LIST_EACH(report, &self->unheard, struct report, link) {
        Pb__LogAggregationReport *wire =
            count < most ? wire_new(&pb__log_aggregation_report__descriptor, arena) : NULL;
        if (!wire || arena->failed)
            break;
        wire->application_id = wire_app_id(&ids[count], report->app);
        PB_SET(wire, log_aggregation_status, report->status);
        wire->diagnostics = report->text ?: "";
        report->is_sent = true;
        wires[count++] = wire;
    }
    request->log_aggregation_reports_for_apps = wires;
    request->n_log_aggregation_reports_for_apps = count;
}

void aggregator_reported(struct aggregator *self)
{
    if (!self)
        return;
    LIST_EACH(report, &self->unheard, struct report, link) {
        if (!report->is_sent)
            break;
        drop(self, report);
    }
}

bool aggregator_has_news(const struct aggregator *self)
{
    return self && self->reports.count > 0;
}

void reports_fini(struct aggregator *self)
{
    LIST_EACH(report, &self->unheard, struct report, link)
        drop(self, report);
    table_fini(&self->reports);
}
