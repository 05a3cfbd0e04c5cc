#include "perf/load/run.h"

#include <errno.h>
#include <stdarg.h>

#include "common/clock.h"
#include "proto/protocols.h"

void run_fail(struct run *run, const char *format, ...)
{
    if (run->failure.code)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(run->failure.text, sizeof(run->failure.text), format, arguments);
    va_end(arguments);
    run->failure.code = -EPROTO;
}

struct rpc_client *run_connect(struct run *run, enum rm_service service, const Pb__Token *token)
{
    static const char *const protocols[RM_SERVICE_COUNT] = {
        [RM_SERVICE_CLIENT] = PROTOCOL_CLIENT,
        [RM_SERVICE_SCHEDULER] = PROTOCOL_MASTER,
        [RM_SERVICE_TRACKER] = PROTOCOL_TRACKER,
    };
    struct rpc_client_options options = {
        .server = run->options->rm[service],
        .protocol = protocols[service],
        .user = run->options->user,
        .timeout_ms = run->options->timeout_ms,
    };
    if (token) {
        options.token_identifier = token->identifier;
        options.token_password = token->password;
    }
    struct rpc_client *client = rpc_client_new(run->loop, &options);
    if (!client)
        run_fail(run, "out of memory");
    return client;
}

void run_call(struct run *run, struct rpc_client *client, const char *method, const ProtobufCMessage *request,
              const ProtobufCMessageDescriptor *response, rpc_done_fn *on_done, void *context)
{
    if (client && rpc_client_call(client, method, request, response, on_done, context) < 0)
        run_fail(run, "out of memory");
}

void *run_response(struct run *run, const struct rpc_result *result, const char *who, const char *method)
{
    if (result->status < 0)
        run_fail(run, "%s: %s: %s", who, method, result->message);
    return result->status < 0 ? NULL : result->response;
}

void tally_time_since(struct tally *tally, enum latency latency, int64_t due_ns)
{
    histogram_add(&tally->latencies[latency], (uint64_t)(clock_monotonic_ns() - due_ns));
}

void tally_merge(struct tally *sum, const struct tally *part)
{
    for (int i = 0; i < COUNTERS; i++)
        sum->counts[i] += part->counts[i];
    for (int i = 0; i < LATENCIES; i++)
        histogram_merge(&sum->latencies[i], &part->latencies[i]);
}
