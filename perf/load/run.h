/* What the nodes and the applications of one run share: the loop, the figures, and the first failure. */
#pragma once

#include "common/histogram.h"
#include "io/rpc_client.h"
#include "perf/load/options.h"
#include "proto/records.pb-c.h"

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

enum counter {
    COUNT_HEARTBEATS, /* Answered ones, the extra ones included. */
    COUNT_EXTRA_HEARTBEATS,
    COUNT_SKIPPED_HEARTBEATS, /* Due while an earlier one was still waiting to be sent. */
    COUNT_HEARTBEAT_BYTES,
    COUNT_STATUSES,
    COUNT_ALLOCATES,
    COUNT_ASKS,
    COUNT_UNMET_ASKS, /* Given up on. Each is in LATENCY_GRANT with the time that it had waited. */
    COUNT_GRANTED,
    COUNT_COMPLETED, /* Exits that reached the ApplicationMaster. */
    COUNT_CLEANED_UP,
    COUNT_LISTED, /* Applications, over all listings. */
    COUNTERS,
};

/* In nanoseconds, each from the time at which something was due. */
enum latency {
    LATENCY_HEARTBEAT,
    LATENCY_ALLOCATE,
    LATENCY_GRANT,    /* To the reply with the ask's last container. */
    LATENCY_LATENESS, /* To the generator's acting on it. */
    LATENCY_LISTING,
    LATENCIES,
};

struct tally {
    uint64_t counts[COUNTERS];
    struct histogram latencies[LATENCIES];
};

struct run {
    const struct options *options;
    struct loop *loop;
    const struct phase *phase; /* How to poll and heartbeat now. */
    struct tally *tally;       /* Where figures go now. */
    int node_port;
    bool has_turned_over; /* A standing container has been ended on purpose. */
    struct error failure; /* Its code is zero until something fails. */
};

/* Ends the run after this turn of the loop. Only the first failure is kept. */
void run_fail(struct run *run, const char *format, ...) PRINTF_LIKE(2, 3);

/* These fail the run when they fail. `token` may be NULL, and so may `client`, after such a failure. */
struct rpc_client *run_connect(struct run *run, enum rm_service service, const Pb__Token *token);
struct rpc_client *run_connect_as(struct run *run, enum rm_service service, const char *user,
                                  const Pb__Token *token);
void run_call(struct run *run, struct rpc_client *client, const char *method, const ProtobufCMessage *request,
              const ProtobufCMessageDescriptor *response, rpc_done_fn *on_done, void *context);
/* The response, or NULL. `who` and `method` are for the message. */
void *run_response(struct run *run, const struct rpc_result *result, const char *who, const char *method);
/* Both in one, which turns the loop meanwhile. Does nothing once the run has failed. */
void *run_call_wait(struct run *run, struct rpc_client *client, const char *who, const char *method,
                    const ProtobufCMessage *request, const ProtobufCMessageDescriptor *response,
                    struct arena *arena);
/* Fails the run unless the ResourceManager has that many active nodes. */
void run_expect_nodes(struct run *run, struct rpc_client *client, int64_t expected, const char *when);

void tally_time_since(struct tally *tally, enum latency latency, int64_t due_ns);
void tally_merge(struct tally *sum, const struct tally *part);
