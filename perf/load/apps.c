#include "perf/load/apps.h"

#include "perf/load/messages.h"
#include "proto/convert.h"

enum { REPORT_POLL_MS = 20 };

struct app {
    struct apps *all;
    struct app_id id;
    struct loop_timer report_poll;
    struct master *master;
};

struct apps {
    struct run *run;
    struct nodes *nodes;
    struct rpc_client *client;
    struct master_census census;
    int64_t count, next;
    struct app app[];
};

static void submit_next(void *context);

static void on_report(void *context, const struct rpc_result *result)
{
    struct app *app = context;
    struct apps *apps = app->all;
    struct id_text name = app_id_text(app->id);
    const Pb__GetApplicationReportResponse *reply =
        run_response(apps->run, result, name.text, "getApplicationReport");
    if (!reply)
        return;
    const Pb__ApplicationReport *report = reply->application_report;
    if (!report || report->yarn_application_state > PB__YARN_APPLICATION_STATE__RUNNING) {
        run_fail(apps->run, "%s did not start: %s", name.text, report ? report->diagnostics : "no report");
    } else if (!report->am_rm_token) {
        loop_timer_start(apps->run->loop, &app->report_poll, REPORT_POLL_MS);
    } else {
        struct master_options options = {
            .run = apps->run,
            .nodes = apps->nodes,
            .census = &apps->census,
            .app = app->id,
            .blocked = app - apps->app < apps->run->options->blocked_apps,
            .on_registered = submit_next,
            .context = apps,
        };
        app->master = master_new(&options, report->am_rm_token);
    }
}

static void ask_for_report(struct loop_timer *timer)
{
    struct app *app = CONTAINER_OF(timer, struct app, report_poll);
    Pb__ApplicationId id;
    Pb__GetApplicationReportRequest request = PB__GET_APPLICATION_REPORT_REQUEST__INIT;
    request.application_id = wire_app_id(&id, app->id);
    run_call(app->all->run, app->all->client, "getApplicationReport", &request.base,
             &pb__get_application_report_response__descriptor, on_report, app);
}

static void on_submitted(void *context, const struct rpc_result *result)
{
    struct app *app = context;
    if (run_response(app->all->run, result, app_id_text(app->id).text, "submitApplication"))
        ask_for_report(&app->report_poll);
}

static void on_new_id(void *context, const struct rpc_result *result)
{
    struct app *app = context;
    struct apps *apps = app->all;
    const struct options *options = apps->run->options;
    const Pb__GetNewApplicationResponse *reply =
        run_response(apps->run, result, "client", "getNewApplication");
    if (!reply)
        return;
    app->id = app_id_from_wire(reply->application_id);

    struct submission submission;
    const char *queue = options->queues[(size_t)(app - apps->app) % options->queue_count];
    run_call(apps->run, apps->client, "submitApplication", messages_submission(&submission, app->id, queue),
             &pb__submit_application_response__descriptor, on_submitted, app);
}

static void submit_next(void *context)
{
    struct apps *apps = context;
    Pb__GetNewApplicationRequest request = PB__GET_NEW_APPLICATION_REQUEST__INIT;
    if (apps->next < apps->count)
        run_call(apps->run, apps->client, "getNewApplication", &request.base,
                 &pb__get_new_application_response__descriptor, on_new_id, &apps->app[apps->next++]);
}

void apps_submit(struct apps *apps)
{
    for (int i = 0; i < JOIN_WINDOW; i++)
        submit_next(apps);
}

struct master_census apps_census(const struct apps *apps)
{
    return apps->census;
}

struct master *apps_master(const struct apps *apps, int64_t turn)
{
    const struct options *options = apps->run->options;
    return apps->app[options->blocked_apps + turn % options->apps].master;
}

void apps_each(const struct apps *apps, void (*visit)(struct master *master))
{
    for (int64_t i = 0; i < apps->count; i++)
        visit(apps->app[i].master);
}

struct apps *apps_new(struct run *run, struct nodes *nodes, struct rpc_client *client)
{
    int64_t count = run->options->blocked_apps + run->options->apps;
    struct apps *apps = malloc(sizeof(*apps) + (size_t)count * sizeof(struct app));
    if (!apps) {
        run_fail(run, "out of memory");
        return NULL;
    }
    *apps = (struct apps){.run = run, .nodes = nodes, .client = client, .count = count};
    for (int64_t i = 0; i < count; i++)
        apps->app[i] = (struct app){.all = apps, .report_poll.on_due = ask_for_report};
    return apps;
}

void apps_free(struct apps *apps)
{
    for (int64_t i = 0; apps && i < apps->count; i++) {
        loop_timer_cancel(apps->run->loop, &apps->app[i].report_poll);
        master_free(apps->app[i].master);
    }
    free(apps);
}
