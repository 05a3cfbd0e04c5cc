/* The actions on one application. */
#include "tools/admin/actions.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"

static int read_app(const char *word, struct app_id *app, struct error *err)
{
    if (app_id_parse(word, app) < 0)
        return error_set(err, BAD_USAGE, "\"%s\" is not an application id", word);
    return 0;
}

int move_app(const struct session *session, const struct args *args UNUSED, const char *const *words,
             size_t count UNUSED, struct error *err)
{
    struct app_id app;
    int rc = read_app(words[0], &app, err);
    if (rc < 0)
        return rc;
    Pb__ApplicationId id;
    Pb__MoveApplicationAcrossQueuesRequest request = PB__MOVE_APPLICATION_ACROSS_QUEUES_REQUEST__INIT;
    request.application_id = wire_app_id(&id, app);
    request.target_queue = (char *)words[1];
    const Pb__MoveApplicationAcrossQueuesResponse *reply;
    const Pb__ApplicationReport *report;
    if ((rc = session_call(session, SESSION_YARN, "moveApplicationAcrossQueues", &request.base,
                           &pb__move_application_across_queues_response__descriptor, session->arena, &reply,
                           err)) < 0 ||
        (rc = query_report(session, app, session->arena, &report, err)) < 0)
        return rc;
    say("%s is in %s.", app_id_text(app).text, text_or_empty(report->queue));
    return 0;
}

int prioritize_app(const struct session *session, const struct args *args UNUSED, const char *const *words,
                   size_t count UNUSED, struct error *err)
{
    struct app_id app;
    int64_t wanted;
    int rc = read_app(words[0], &app, err);
    if (rc < 0)
        return rc;
    if (number_parse(words[1], 0, INT32_MAX, &wanted) < 0)
        return error_set(err, BAD_USAGE, "a priority is a whole number from 0 up, not \"%s\"", words[1]);
    Pb__ApplicationId id;
    Pb__Priority priority;
    Pb__UpdateApplicationPriorityRequest request = PB__UPDATE_APPLICATION_PRIORITY_REQUEST__INIT;
    request.applicationid = wire_app_id(&id, app);
    request.applicationpriority = wire_priority(&priority, (int32_t)wanted);
    const Pb__UpdateApplicationPriorityResponse *reply;
    if ((rc = session_call(session, SESSION_YARN, "updateApplicationPriority", &request.base,
                           &pb__update_application_priority_response__descriptor, session->arena, &reply,
                           err)) < 0)
        return rc;
    int32_t given = reply->applicationpriority ? reply->applicationpriority->priority : 0;
    say("%s has priority %d.", app_id_text(app).text, given);
    if (given != wanted)
        notice("it has ended, or yarn.cluster.max-application-priority allows no more");
    return 0;
}
