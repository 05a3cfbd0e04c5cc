#include "scheduler/policy.h"

/* Fine enough to tell one megabyte in a million nodes. */
enum { SHARE_BITS = 44 };

/* One division, so that equal fractions get equal ranks. */
static uint64_t weighted_share(int64_t amount, int64_t total, uint32_t weight)
{
    if (amount <= 0 || total <= 0)
        return 0;
    unsigned __int128 share =
        ((unsigned __int128)amount * WEIGHT_ONE << SHARE_BITS) / ((unsigned __int128)total * weight);
    return (uint64_t)MIN(share, UINT64_MAX);
}

static uint64_t rank_by_dominant_share(const struct standing *member, const struct resource *cluster)
{
    struct load load = standing_charged(member);
    struct resource charged = member->allocated, total = *cluster;
    charged.amount[RESOURCE_MEMORY] = load.memory_mb;
    charged.amount[RESOURCE_VCORES] = load.millicores;
    total.amount[RESOURCE_VCORES] *= MILLICORES_PER_VCORE;

    uint64_t dominant = 0;
    for (int i = 0; i < RESOURCE_MAX; i++) {
        uint64_t share = weighted_share(charged.amount[i], total.amount[i], member->weight);
        dominant = MAX(dominant, share);
    }
    return dominant;
}

const struct policy policy_drf = {.name = "drf", .rank = rank_by_dominant_share};
