#include "nm/logs/upload/policy.h"

#include <math.h>
#include <string.h>

#define PACKAGE "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation."

enum { EXIT_SIGKILL = 137, EXIT_SIGTERM = 143, EXIT_EXCESS_LOGS = -109, EPOCH_SHIFT = 40 };

bool policy_kind_of(const char *class, enum policy_kind *kind)
{
    static const char *const classes[] = {
        [POLICY_ALL] = PACKAGE "AllContainerLogAggregationPolicy",
        [POLICY_NONE] = PACKAGE "NoneContainerLogAggregationPolicy",
        [POLICY_AM_ONLY] = PACKAGE "AMOnlyLogAggregationPolicy",
        [POLICY_AM_OR_FAILED] = PACKAGE "AMOrFailedContainerLogAggregationPolicy",
        [POLICY_FAILED] = PACKAGE "FailedContainerLogAggregationPolicy",
        [POLICY_FAILED_OR_KILLED] = PACKAGE "FailedOrKilledContainerLogAggregationPolicy",
        [POLICY_LIMIT_SIZE] = PACKAGE "LimitSizeContainerLogAggregationPolicy",
        [POLICY_SAMPLE] = PACKAGE "SampleContainerLogAggregationPolicy",
    };
    for (size_t i = 0; i < ARRAY_LEN(classes); i++) {
        if (strcmp(class, classes[i]) == 0) {
            *kind = (enum policy_kind)i;
            return true;
        }
    }
    return false;
}

static bool read_parameter(const char *text, const char *name, double most, double *value)
{
    size_t len = strlen(name);
    if (strncmp(text, name, len) != 0)
        return false;
    char *end;
    *value = strtod(text + len, &end);
    return end > text + len && (*end == ',' || *end == '\0') && *value >= 0 && *value <= most;
}

bool policy_set_parameters(struct log_policy *policy, const char *text)
{
    bool is_understood = true;
    policy->sample_rate = 0.2F;
    policy->sample_minimum = 20;
    for (double value; *(text += strspn(text, ", ")); text += strcspn(text, ",")) {
        if (read_parameter(text, "SR:", 1, &value))
            policy->sample_rate = (float)value;
        else if (read_parameter(text, "MIN:", INT32_MAX, &value))
            policy->sample_minimum = (int64_t)value;
        else
            is_understood = false;
    }
    return is_understood || policy->kind != POLICY_SAMPLE;
}

static uint32_t fold(int64_t value)
{
    return (uint32_t)value ^ (uint32_t)((uint64_t)value >> 32);
}

/* Java's hash code of the id, so that stock and Heddle nodes draw the same sample. */
static int32_t java_hash(struct container_id id)
{
    uint32_t app =
        (6521U * 371237U + fold(id.attempt.app.cluster_ms)) * 371237U + (uint32_t)id.attempt.app.number;
    uint32_t attempt = (5501U * 347671U + app) * 347671U + (uint32_t)id.attempt.number;
    return (int32_t)(31U * fold(id.number) + attempt);
}

static bool is_sampled(const struct log_policy *policy, struct container_id id)
{
    int64_t number = id.number & ((INT64_C(1) << EPOCH_SHIFT) - 1);
    return number < policy->sample_minimum + 2 ||
           (policy->sample_rate > 0 && fmodf((float)java_hash(id), 1 / policy->sample_rate) == 0);
}

bool policy_wants(const struct log_policy *policy, struct container_id id, bool is_am, int32_t exit_status)
{
    bool has_failed = exit_status != 0 && exit_status != EXIT_SIGKILL && exit_status != EXIT_SIGTERM;
    switch (policy->kind) {
    case POLICY_NONE:
        return false;
    case POLICY_AM_ONLY:
        return is_am;
    case POLICY_AM_OR_FAILED:
        return is_am || has_failed;
    case POLICY_FAILED:
        return has_failed;
    case POLICY_FAILED_OR_KILLED:
        return exit_status != 0;
    case POLICY_LIMIT_SIZE:
        return exit_status != EXIT_EXCESS_LOGS;
    case POLICY_SAMPLE:
        return is_am || exit_status != 0 || is_sampled(policy, id);
    default:
        return true;
    }
}
