#include "perf/load/apps.h"

#include "perf/load/messages.h"
#include "proto/convert.h"

enum { REPORT_POLL_MS = 20 };

struct app {
    struct apps *all;
    struct app_id id;
    const char *queue;
    enum blocked_by blocked_by;
    struct loop_timer report_poll;
    struct master *master;
};

struct apps {
    struct run *run;
    struct nodes *nodes;
    struct rpc_client *client;
    struct master_census census;
    /* The blocked masters, then those that work, then the applications without one. */
    int64_t first_working, masters, count;
    int64_t next, end; /* Of those that are being submitted. */
    int64_t accepted;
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
            .blocked_by = app->blocked_by,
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
    if (!run_response(app->all->run, result, app_id_text(app->id).text, "submitApplication"))
        return;
    if (app->blocked_by != BLOCKED_ACCEPTED) {
        ask_for_report(&app->report_poll);
        return;
    }
    app->all->accepted++;
    submit_next(app->all);
}

static void on_new_id(void *context, const struct rpc_result *result)
{
    struct app *app = context;
    struct apps *apps = app->all;
    const Pb__GetNewApplicationResponse *reply =
        run_response(apps->run, result, "client", "getNewApplication");
    if (!reply)
        return;
    app->id = app_id_from_wire(reply->application_id);

    struct submission submission;
    const ProtobufCMessage *request = messages_submission(&submission, app->id, app->queue);
    if (app->blocked_by == BLOCKED_ACCEPTED)
        messages_manage_master(&submission, &apps->run->options->container_size);
    run_call(apps->run, apps->client, "submitApplication", request,
             &pb__submit_application_response__descriptor, on_submitted, app);
}

static void submit_next(void *context)
{
    struct apps *apps = context;
    Pb__GetNewApplicationRequest request = PB__GET_NEW_APPLICATION_REQUEST__INIT;
    if (apps->next < apps->end)
        run_call(apps->run, apps->client, "getNewApplication", &request.base,
                 &pb__get_new_application_response__descriptor, on_new_id, &apps->app[apps->next++]);
}

static void submit_until(struct apps *apps, int64_t end)
{
    apps->end = end;
    for (int i = 0; i < JOIN_WINDOW; i++)
        submit_next(apps);
}

void apps_submit(struct apps *apps)
{
    submit_until(apps, apps->masters);
}

void apps_submit_accepted(struct apps *apps)
{
    submit_until(apps, apps->count);
}

int64_t apps_unsubmitted(const struct apps *apps)
{
    return apps->count - apps->masters - apps->accepted;
}

void apps_kill_accepted(struct apps *apps)
{
    /* The youngest first, or each kill could let the next one start. */
    for (int64_t i = apps->count - 1; i >= apps->masters; i--) {
        AUTO_ARENA struct arena arena = {0};
        Pb__ApplicationId id;
        Pb__KillApplicationRequest request = PB__KILL_APPLICATION_REQUEST__INIT;
        request.application_id = wire_app_id(&id, apps->app[i].id);
        run_call_wait(apps->run, apps->client, app_id_text(apps->app[i].id).text, "forceKillApplication",
                      &request.base, &pb__kill_application_response__descriptor, &arena);
    }
}

struct master_census apps_census(const struct apps *apps)
{
    return apps->census;
}

struct master *apps_master(const struct apps *apps, int64_t turn)
{
    return apps->app[apps->first_working + turn % apps->run->options->apps].master;
}

void apps_each(const struct apps *apps, void (*visit)(struct master *master))
{
    for (int64_t i = 0; i < apps->masters; i++)
        visit(apps->app[i].master);
}

static void add_group(struct apps *apps, const struct app_group *group)
{
    for (size_t i = 0; i < (size_t)group->count; i++)
        apps->app[apps->count++] = (struct app){.all = apps,
                                                .queue = group->queues[i % group->queue_count],
                                                .blocked_by = group->blocked_by,
                                                .report_poll.on_due = ask_for_report};
}

static void add_blocked(struct apps *apps, bool with_master)
{
    const struct options *options = apps->run->options;
    for (size_t i = 0; i < options->blocked_count; i++)
        if ((options->blocked[i].blocked_by != BLOCKED_ACCEPTED) == with_master)
            add_group(apps, &options->blocked[i]);
}

struct apps *apps_new(struct run *run, struct nodes *nodes, struct rpc_client *client)
{
    const struct options *options = run->options;
    int64_t count = options_masters(options) + options_apps(options, BLOCKED_ACCEPTED);
    struct apps *apps = malloc(sizeof(*apps) + (size_t)count * sizeof(struct app));
    if (!apps) {
        run_fail(run, "out of memory");
        return NULL;
    }
    *apps = (struct apps){.run = run, .nodes = nodes, .client = client};
    add_blocked(apps, true);
    apps->first_working = apps->count;
    add_group(apps, &(struct app_group){NOT_BLOCKED, options->apps, options->queues, options->queue_count});
    apps->masters = apps->count;
    add_blocked(apps, false);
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
