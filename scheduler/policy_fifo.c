#include "scheduler/policy.h"

static uint64_t rank_by_priority(const struct standing *member, const struct resource *cluster UNUSED)
{
    return (uint64_t)((int64_t)INT32_MAX - member->priority);
}

const struct policy policy_fifo = {.name = "fifo", .rank = rank_by_priority};
