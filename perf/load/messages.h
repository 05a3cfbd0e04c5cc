/* The requests of a fake application, as stock's client words them. */
#pragma once

#include "common/arena.h"
#include "common/ids.h"
#include "common/resource.h"
#include "proto/client.pb-c.h"
#include "proto/master.pb-c.h"

/* That of Spark's default resource profile. */
enum { ASK_PRIORITY = 0 };

struct submission {
    Pb__SubmitApplicationRequest request;
    Pb__ApplicationSubmissionContext context;
    Pb__ContainerLaunchContext nothing_to_launch;
    Pb__ApplicationId id;
    Pb__Resource master_size;
};

/* Of an application with an unmanaged ApplicationMaster. The result points into `wire`. */
const ProtobufCMessage *messages_submission(struct submission *wire, struct app_id id, const char *queue);
/* Changes that to one whose ApplicationMaster is to run in a container. */
void messages_manage_master(struct submission *wire, const struct resource *size);
Pb__RegisterApplicationMasterRequest messages_registration(void);
/* `request->ask` must have room for one more. */
void messages_add_ask(Pb__AllocateRequest *request, const struct resource *size, const char *place,
                      int64_t count, bool may_use_place, struct arena *arena);
