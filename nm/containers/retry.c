#include "nm/containers/retry.h"

#include <signal.h>
#include <string.h>

enum { RETRY_FOR_EVER = -1 };

void retries_fini(struct retries *retries)
{
    buf_fini(&retries->times_ms);
}

bool retry_is_possible(const Pb__ContainerRetryContext *policy)
{
    return policy && policy->retry_policy != PB__CONTAINER_RETRY_POLICY__NEVER_RETRY &&
           policy->max_retries != 0;
}

/* As in YARN, an end by SIGTERM or SIGKILL is taken for somebody's wish. */
static bool covers(const Pb__ContainerRetryContext *policy, int32_t status)
{
    if (status <= 0 || status == 128 + SIGTERM || status == 128 + SIGKILL)
        return false;
    for (size_t i = 0; i < policy->n_error_codes; i++)
        if (policy->error_codes[i] == status)
            return true;
    return policy->retry_policy == PB__CONTAINER_RETRY_POLICY__RETRY_ON_ALL_ERRORS;
}

static int64_t count_since(struct buf *times_ms, int64_t since_ms)
{
    for (int64_t oldest_ms; times_ms->len > 0; buf_consume(times_ms, sizeof(oldest_ms))) {
        memcpy(&oldest_ms, times_ms->data, sizeof(oldest_ms));
        if (oldest_ms >= since_ms)
            break;
    }
    return (int64_t)(times_ms->len / sizeof(int64_t));
}

bool retry_after(struct retries *retries, const Pb__ContainerRetryContext *policy, int32_t exit_status,
                 int64_t now_ms)
{
    if (!retry_is_possible(policy) || !covers(policy, exit_status))
        return false;
    if (policy->max_retries != RETRY_FOR_EVER) {
        int64_t window_ms = policy->failures_validity_interval;
        int64_t used = window_ms > 0 ? count_since(&retries->times_ms, now_ms - window_ms) : retries->count;
        if (window_ms > 0)
            buf_append(&retries->times_ms, &now_ms, sizeof(now_ms));
        if (used >= policy->max_retries || retries->times_ms.failed)
            return false;
    }
    retries->count++;
    return true;
}
