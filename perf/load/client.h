/* A client's calls that turn the loop until they are answered. */
#pragma once

#include "common/ids.h"
#include "perf/load/run.h"

/* Submits an application with an unmanaged ApplicationMaster. Fills `result` unless the run has failed. */
struct app_id client_submit(struct run *run, struct rpc_client *client, const char *queue,
                            struct arena *arena, struct rpc_result *result);
/* NULL if the run has failed. */
const Pb__ApplicationReport *client_report(struct run *run, struct rpc_client *client, struct app_id id,
                                           struct arena *arena);
/* Returns once the scheduler has dealt with all that the ResourceManager has answered so far. */
void client_flush(struct run *run, struct rpc_client *client);
