/* An application's live containers, by attempt and number. The chains run through the containers, so this
 * takes less than half the memory of a `struct table`. A zeroed roster is empty. */
#pragma once

#include "common/base.h"

struct container;

struct roster {
    struct container **chains;
    uint32_t capacity, count;
};

struct container *roster_find(const struct roster *roster, int32_t attempt, int64_t number);
/* Fails only with -ENOMEM. */
int roster_add(struct roster *roster, struct container *container);
void roster_remove(struct roster *roster, const struct container *container);
/* Frees the index, not the containers. */
void roster_fini(struct roster *roster);

/* The first if `container` is NULL. NULL after the last. */
struct container *roster_next(const struct roster *roster, const struct container *container);

/* Declares `item`. The body may remove or free that item, but no other, and may add none. */
#define ROSTER_EACH(item, roster)                                                                            \
    for (struct container *item = roster_next(roster, NULL), *item##_next = NULL; /* NOLINT */               \
         (item) && (item##_next = roster_next(roster, item), true); (item) = item##_next)
