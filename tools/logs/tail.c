/* heddle logs --follow */
#include "common/clock.h"
#include "tools/cli/text.h"
#include "tools/client/queries.h"
#include "tools/logs/view.h"

enum {
    LIST_INTERVAL_MS = 200,
    STORE_INTERVAL_MS = 5000,
    ENDED_PATIENCE_MS = 10000,
    RM_PATIENCE_MS = 60000,
    UPLOAD_PATIENCE_MS = 600000,
};

struct tail {
    struct view *view;
    struct follower *follower;
    bool awaits_uploads; /* The ResourceManager says that nodes are still at it. */
    int64_t rm_heard_ms, store_read_ms;
};

static void on_data(struct log_stream *stream, const char *file, ProtobufCBinaryData data)
{
    Pb__LogChunk chunk = PB__LOG_CHUNK__INIT;
    chunk.file = (char *)file;
    chunk.data = data;
    view_show(CONTAINER_OF(stream, struct shown_container, stream), &chunk);
}

static void on_end(struct log_stream *stream, enum stream_end end, const char *problem)
{
    struct shown_container *container = CONTAINER_OF(stream, struct shown_container, stream);
    container->is_followed = false;
    container->view->has_refusing_node |= end == STREAM_UNSUPPORTED;
    if (end == STREAM_UNSUPPORTED || (end == STREAM_BROKEN && container->has_run))
        view_set_problem(container, problem, end == STREAM_UNSUPPORTED);
}

static void on_silence(UNUSED void *context, const struct endpoint *node, const char *problem)
{
    notice("node %s does not answer: %s", endpoint_text(node).text, problem);
}

static int ask_rm(struct tail *self, struct error *err)
{
    struct view *view = self->view;
    AUTO_ARENA struct arena arena = {0};
    const Pb__ApplicationReport *report;
    int rc = query_report(view->session, view->app, &arena, &report, err);
    if (rc == 0) {
        Pb__LogAggregationStatus status = report->log_aggregation_status;
        /* The list is asked for second, so that it is final once the application is over. */
        rc = view->has_list ? view_list(view, err) : 0;
        view->is_over = rc == 0 && report_is_over(report);
        self->awaits_uploads = report->launchtime != 0 &&
                               clock_wall_ms() - report->finishtime < UPLOAD_PATIENCE_MS &&
                               (status == PB__LOG_AGGREGATION_STATUS__LOG_NOT_START ||
                                status == PB__LOG_AGGREGATION_STATUS__LOG_RUNNING ||
                                status == PB__LOG_AGGREGATION_STATUS__LOG_RUNNING_WITH_FAILURE);
    }
    if (rc == -ENOENT) {
        view->is_over = true;
        self->awaits_uploads = false;
    }
    if (rc == 0 || rc == -ENOENT)
        self->rm_heard_ms = clock_monotonic_ms();
    return clock_monotonic_ms() - self->rm_heard_ms > RM_PATIENCE_MS ? rc : 0;
}

/* Returns how many are being followed, or -ENOMEM. */
static ssize_t update_streams(struct tail *self)
{
    const struct view *view = self->view;
    ssize_t followed = 0;
    for (size_t i = 0; i < view_count(view); i++) {
        struct shown_container *container = view_at(view, i);
        struct log_stream *stream = &container->stream;
        if (container->is_finished || view->is_over)
            stream->patience_ms = container->has_run ? ENDED_PATIENCE_MS : LIST_INTERVAL_MS;
        if (container->is_listed && !stream->on_data && !container->problem &&
            stream->positions.storage != STORED_WHOLE) {
            stream->on_data = on_data;
            stream->on_end = on_end;
            if (follower_add(self->follower, stream) < 0)
                return -ENOMEM;
            container->is_followed = true;
        }
        followed += container->is_followed;
    }
    return followed;
}

/* Asking for a long list costs the ResourceManager more, so it is done less often. */
static void pass_time(const struct view *view)
{
    int64_t until_ms = clock_monotonic_ms() + MAX(LIST_INTERVAL_MS, (int64_t)view_count(view) / 4);
    for (int64_t left_ms; fflush(stdout) == 0 && (left_ms = until_ms - clock_monotonic_ms()) > 0;)
        loop_turn(view->session->loop, left_ms);
}

static int follow(struct tail *self, struct error *err)
{
    struct view *view = self->view;
    while (!ferror(stdout)) {
        int rc = ask_rm(self, err);
        ssize_t followed = rc ?: update_streams(self);
        if (followed < 0)
            return rc ?: error_sys(err, -ENOMEM, "follow the logs");
        /* A stock node serves no logs, so its containers' can only be awaited among the aggregated ones. */
        bool depends_on_store = (view->has_refusing_node || !view->has_list) && view->stored &&
                                stored_logs_are_enabled(view->stored);
        if (view->is_over && followed == 0 && !(depends_on_store && self->awaits_uploads))
            break;
        if (depends_on_store && clock_monotonic_ms() - self->store_read_ms >= STORE_INTERVAL_MS) {
            view_read_store(view);
            self->store_read_ms = clock_monotonic_ms();
        }
        pass_time(view);
    }
    return 0;
}

int view_follow(struct view *view, struct error *err)
{
    struct tail self = {.view = view, .follower = follower_new(view->session, on_silence, NULL)};
    self.rm_heard_ms = self.store_read_ms = clock_monotonic_ms();
    int rc = self.follower ? follow(&self, err) : error_sys(err, -ENOMEM, "follow the logs");
    follower_free(self.follower);
    return rc;
}
