/* A policy orders the members of one queue, which are its child queues or its applications, and may limit
 * what an application gets. The queue tree, the accounting and the placement are shared by all policies. */
#pragma once

#include "common/resource.h"

enum { WEIGHT_ONE = 1000, MILLICORES_PER_VCORE = 1000 };

/* Memory and CPU as they are measured. */
struct load {
    int64_t memory_mb, millicores;
};

/* What an application or a queue holds. A queue's figures are the sums of its members'. */
struct standing {
    struct resource allocated, pending;
    struct load used;
    struct load excess; /* The sum over containers of what each uses beyond its allocation. */
    int64_t containers, pending_containers;
    uint32_t weight;
    int32_t priority;
};

/* A container is charged what it was allocated or what it uses, whichever is more. */
static inline struct load standing_charged(const struct standing *standing)
{
    return (struct load){
        standing->allocated.amount[RESOURCE_MEMORY] + standing->excess.memory_mb,
        standing->allocated.amount[RESOURCE_VCORES] * MILLICORES_PER_VCORE + standing->excess.millicores,
    };
}

struct policy {
    const char *name;
    /* The member with the lowest rank is served first, and the older of two equals. The result depends on the
     * arguments alone. `cluster` has the proportions of the cluster's capacity, and its size within a factor
     * of two. */
    uint64_t (*rank)(const struct standing *member, const struct resource *cluster);
    /* Optional, for a leaf: lowers `room` to what more the application may be granted. An application that
     * this holds back is not looked at again until a container in its queue ends. */
    void (*limit)(const struct standing *app, const struct standing *queue, struct resource *room);
};

/* By priority, then by age. */
extern const struct policy policy_fifo;
/* Dominant resource fairness: by the largest share of any resource that a member is charged, over its weight.
 */
extern const struct policy policy_drf;
