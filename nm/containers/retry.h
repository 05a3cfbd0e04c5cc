/* Whether a container that has failed is started again in place, under its application's retry policy. */
#pragma once

#include "common/buf.h"
#include "proto/records.pb-c.h"

/* Starts zeroed. */
struct retries {
    int64_t count;
    struct buf times_ms; /* Of those that still count, if the policy lets failures expire. */
};

void retries_fini(struct retries *retries);

/* Both accept a NULL policy. */
bool retry_is_possible(const Pb__ContainerRetryContext *policy);
/* If the answer is yes, it counts the retry. */
bool retry_after(struct retries *retries, const Pb__ContainerRetryContext *policy, int32_t exit_status,
                 int64_t now_ms);
