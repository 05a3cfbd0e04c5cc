/* Hands out application ids, and checks and records submissions. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "common/log.h"
#include "proto/credentials.h"
#include "rm/core/handlers.h"

enum { NAME_MAX_BYTES = 8192, TYPE_MAX_BYTES = 20, USER_MAX_BYTES = 255 };

void on_new_application(struct core *core, struct call *call, const void *request UNUSED, void *response)
{
    Pb__GetNewApplicationResponse *reply = response;
    struct app_id id = {.cluster_ms = core->started.wall_ms};
    do
        id.number = core->last_app_number = MAX(response_id_after(core->last_app_number), 1);
    while (app_find(core, id));
    reply->application_id = part_app_id(call->arena, id);
    reply->maximumcapability = part_resource(core, call->arena, allocation_ceiling(core));
}

/* The name becomes a folder on every node that the application runs on. */
static bool check_user(struct call *call)
{
    const char *user = call->user;
    bool usable =
        *user && strlen(user) <= USER_MAX_BYTES && strcmp(user, ".") != 0 && strcmp(user, "..") != 0;
    for (const char *c = user; usable && *c; c++)
        usable = *c != '/' && !iscntrl((unsigned char)*c);
    return usable || call_fail(call, EXCEPTION_ACCESS_CONTROL,
                               "\"%s\" is not a user name that can own an application", user);
}

static bool check_labels(const struct core *core, struct call *call,
                         const Pb__ApplicationSubmissionContext *context)
{
    const struct settings *settings = &core->settings;
    if (strlen(context->application_name) > NAME_MAX_BYTES)
        return call_fail(call, EXCEPTION_YARN, "An application's name has at most %d bytes", NAME_MAX_BYTES);
    if (context->n_applicationtags > (size_t)settings->max_tags)
        return call_fail(call, EXCEPTION_YARN,
                         "%zu tags are too many: yarn.resourcemanager.application.max-tags is %" PRId64,
                         context->n_applicationtags, settings->max_tags);
    for (size_t i = 0; i < context->n_applicationtags; i++)
        if (strlen(context->applicationtags[i]) > (size_t)settings->max_tag_bytes)
            return call_fail(call, EXCEPTION_YARN,
                             "A tag is too long: yarn.resourcemanager.application.max-tag.length is %" PRId64,
                             settings->max_tag_bytes);
    return true;
}

static bool check_am(const struct core *core, struct call *call,
                     const Pb__ApplicationSubmissionContext *context, struct resource *size)
{
    if (!context->am_container_spec)
        return call_fail(call, EXCEPTION_YARN,
                         "The submission has no launch context for its ApplicationMaster");
    Pb__Credentials *credentials;
    struct error err;
    if (credentials_decode(context->am_container_spec->tokens, call->arena, &credentials, &err) < 0)
        return call_fail(call, EXCEPTION_YARN, "The ApplicationMaster cannot be started: %s", err.text);

    const Pb__Resource *wire = context->resource;
    size_t any_count = 0;
    for (size_t i = 0; i < context->n_am_container_resource_request; i++) {
        const Pb__ResourceRequest *request = context->am_container_resource_request[i];
        if (refuse_label(call, request->node_label_expression))
            return false;
        if (!request->resource_name || !*request->resource_name)
            return call_fail(call, EXCEPTION_INVALID_RESOURCE_REQUEST,
                             "A request for the ApplicationMaster names no place");
        if (strcmp(request->resource_name, PLACE_ANY) == 0) {
            wire = request->capability;
            any_count++;
        }
    }
    if (context->n_am_container_resource_request > 0 && any_count != 1)
        return call_fail(call, EXCEPTION_INVALID_RESOURCE_REQUEST,
                         "Of the requests for the ApplicationMaster, exactly one must be for *, not %zu",
                         any_count);
    return size_from_wire(core, call, wire, size);
}

static struct sched_queue *find_queue(struct core *core, struct call *call, const char *name)
{
    struct sched_queue *queue = scheduler_queue_find(core->scheduler, *name ? name : "default");
    if (!queue)
        call_fail(call, EXCEPTION_YARN, "The application was submitted to unknown queue: %s", name);
    else if (!scheduler_queue_view(queue).is_leaf)
        call_fail(call, EXCEPTION_YARN, "The application was submitted to %s, which is not a leaf queue",
                  name);
    return call->exception == EXCEPTION_NONE ? queue : NULL;
}

static bool read_lifetime(struct call *call, const Pb__ApplicationSubmissionContext *context,
                          int64_t *lifetime_s)
{
    *lifetime_s = 0;
    for (size_t i = 0; i < context->n_application_timeouts; i++) {
        int64_t seconds = context->application_timeouts[i]->timeout;
        if (seconds <= 0)
            return call_fail(call, EXCEPTION_YARN, "An application's lifetime must be positive, not %" PRId64,
                             seconds);
        *lifetime_s = MIN(seconds, INT32_MAX);
    }
    return true;
}

static bool copy_labels(struct app *app, const Pb__ApplicationSubmissionContext *context)
{
    app->name = strdup(context->application_name);
    size_t type_bytes = strnlen(context->applicationtype, TYPE_MAX_BYTES);
    while (type_bytes > 0 && (context->applicationtype[type_bytes] & 0xc0) == 0x80)
        type_bytes--; /* Do not cut inside a UTF-8 sequence. */
    app->type = strndup(context->applicationtype, type_bytes);
    app->tags = calloc(context->n_applicationtags + 1, sizeof(*app->tags));
    for (size_t i = 0; app->tags && i < context->n_applicationtags; i++) {
        if (!(app->tags[app->tag_count] = strdup(context->applicationtags[i])))
            return false;
        app->tag_count++;
    }
    return app->name && app->type && app->tags;
}

static bool fill_run(const struct core *core, struct run *run,
                     const Pb__ApplicationSubmissionContext *context)
{
    const struct settings *settings = &core->settings;
    run->submission = wire_pack(&context->base, &run->arena);
    if (context->log_aggregation_context)
        run->log_context = wire_pack(&context->log_aggregation_context->base, &run->arena);
    int64_t attempts = context->maxappattempts > 0 ? context->maxappattempts : settings->default_attempts;
    run->max_attempts = context->unmanaged_am ? 1 : MIN(attempts, settings->max_attempts);
    run->failure_window_ms = context->attempt_failures_validity_interval;
    run->keeps_containers = context->keep_containers_across_application_attempts;
    return !run->arena.failed;
}

static struct app *app_new(struct core *core, const struct call *call,
                           const Pb__ApplicationSubmissionContext *context, struct sched_queue *queue)
{
    struct app *app = calloc(1, sizeof(*app));
    if (!app)
        return NULL;
    app->id = app_id_from_wire(context->application_id);
    app->is_unmanaged = context->unmanaged_am;
    app->priority =
        (int32_t)MIN(context->priority ? context->priority->priority : 0, core->settings.max_priority);
    app->user = strdup(call->user);
    app->queue = strdup(scheduler_queue_view(queue).path);
    app->run = calloc(1, sizeof(*app->run));
    if (app->user && app->queue && app->run && copy_labels(app, context) &&
        fill_run(core, app->run, context)) {
        app->run->app = app;
        app->run->queue = queue;
        return app;
    }
    app_free(core, app);
    return NULL;
}

void on_submit(struct core *core, struct call *call, const void *request, void *response UNUSED)
{
    const Pb__ApplicationSubmissionContext *context =
        ((const Pb__SubmitApplicationRequest *)request)->application_submission_context;
    struct app_id id = app_id_from_wire(context ? context->application_id : NULL);
    if (!context || id.cluster_ms <= 0 || id.number <= 0) {
        call_fail(call, EXCEPTION_YARN,
                  "The submission has no application id; get one with getNewApplication");
        return;
    }
    const struct app *known = app_find(core, id);
    if (known) {
        /* A client repeats a submission whose reply it lost. */
        if (strcmp(known->user, call->user) != 0)
            call_fail(call, EXCEPTION_YARN, "%s belongs to another user", app_id_text(id).text);
        return;
    }
    if (context->has_reservation_id) {
        call_fail(call, EXCEPTION_YARN, "Heddle lacks reservations, and the submission names one");
        return;
    }

    struct resource am_size = {{0}};
    int64_t lifetime_s;
    struct sched_queue *queue = find_queue(core, call, context->queue);
    if (!queue || !check_user(call) || !check_labels(core, call, context) ||
        refuse_label(call, context->node_label_expression) || !read_lifetime(call, context, &lifetime_s) ||
        (!context->unmanaged_am && !check_am(core, call, context, &am_size))) {
        log_info("%s of user %s is refused: %s", app_id_text(id).text, call->user,
                 call->failure ? call->failure : "");
        return;
    }
    struct app *app = app_new(core, call, context, queue);
    if (app)
        app->run->am_size = am_size;
    if (!app || app_start(core, app, lifetime_s) < 0)
        call_out_of_memory(call);
}
