/* YARN's policies for which containers' logs are aggregated. */
#pragma once

#include "common/ids.h"

enum policy_kind {
    POLICY_ALL,
    POLICY_NONE,
    POLICY_AM_ONLY,
    POLICY_AM_OR_FAILED,
    POLICY_FAILED,
    POLICY_FAILED_OR_KILLED,
    POLICY_LIMIT_SIZE,
    POLICY_SAMPLE,
};

struct log_policy {
    enum policy_kind kind;
    float sample_rate;
    int64_t sample_minimum;
};

/* False, with *kind unchanged, unless it is the name of one of YARN's own classes. */
bool policy_kind_of(const char *class, enum policy_kind *kind);
/* Reads "SR:0.2,MIN:20". False if it has something else, which then counts for nothing. */
bool policy_set_parameters(struct log_policy *policy, const char *text);
/* A container that runs has the exit status zero. */
bool policy_wants(const struct log_policy *policy, struct container_id id, bool is_am, int32_t exit_status);
