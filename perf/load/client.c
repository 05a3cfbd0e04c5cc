#include "perf/load/client.h"

#include <errno.h>

#include "common/clock.h"
#include "perf/load/messages.h"
#include "proto/convert.h"

struct app_id client_submit(struct run *run, struct rpc_client *client, const char *queue,
                            struct arena *arena, struct rpc_result *result)
{
    Pb__GetNewApplicationRequest request = PB__GET_NEW_APPLICATION_REQUEST__INIT;
    const Pb__GetNewApplicationResponse *reply =
        run_call_wait(run, client, "client", "getNewApplication", &request.base,
                      &pb__get_new_application_response__descriptor, arena);
    struct app_id id = app_id_from_wire(reply ? reply->application_id : NULL);
    struct submission submission;
    if (reply)
        rpc_client_call_wait(client, "submitApplication", messages_submission(&submission, id, queue),
                             &pb__submit_application_response__descriptor, arena, result);
    return id;
}

const Pb__ApplicationReport *client_report(struct run *run, struct rpc_client *client, struct app_id id,
                                           struct arena *arena)
{
    Pb__ApplicationId wire;
    Pb__GetApplicationReportRequest request = PB__GET_APPLICATION_REPORT_REQUEST__INIT;
    request.application_id = wire_app_id(&wire, id);
    const Pb__GetApplicationReportResponse *reply =
        run_call_wait(run, client, app_id_text(id).text, "getApplicationReport", &request.base,
                      &pb__get_application_report_response__descriptor, arena);
    if (reply && !reply->application_report)
        run_fail(run, "%s has no report", app_id_text(id).text);
    return reply ? reply->application_report : NULL;
}

/* Stock answers a heartbeat first and schedules later, from a queue of events. An application for the root
 * queue goes through that same queue, and only the scheduler rejects it. Heddle refuses it in the call, and
 * has no such queue. */
void client_flush(struct run *run, struct rpc_client *client)
{
    AUTO_ARENA struct arena arena = {0};
    struct rpc_result result = {0};
    struct app_id id = client_submit(run, client, "root", &arena, &result);
    if (result.status == -EREMOTE || !run_response(run, &result, app_id_text(id).text, "submitApplication"))
        return;
    for (int64_t deadline_ms = clock_monotonic_ms() + run->options->timeout_ms;; loop_turn(run->loop, 1)) {
        arena_reset(&arena);
        const Pb__ApplicationReport *report = client_report(run, client, id, &arena);
        if (!report || report->yarn_application_state == PB__YARN_APPLICATION_STATE__FAILED)
            return;
        if (report->yarn_application_state >= PB__YARN_APPLICATION_STATE__ACCEPTED ||
            clock_monotonic_ms() > deadline_ms)
            run_fail(run, "an application for the queue \"root\" was not rejected");
    }
}
