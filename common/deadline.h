/* Deadlines in order, as an intrusive pairing heap: nothing is allocated, so nothing fails. The unit of time
 * is the caller's. Zeroed structs are an empty set and an unset deadline. */
#pragma once

#include "common/base.h"

struct deadline {
    int64_t at;
    struct deadline *child, *sibling;
    struct deadline *back; /* The parent or the previous sibling; itself at the root; NULL when unset. */
};

struct deadlines {
    struct deadline *first;
};

static inline bool deadline_is_set(const struct deadline *deadline)
{
    return deadline->back != NULL;
}

/* Sets `deadline`, or moves it if it is set. */
void deadline_set(struct deadlines *set, struct deadline *deadline, int64_t at);
/* Does nothing to an unset deadline. */
void deadline_cancel(struct deadlines *set, struct deadline *deadline);
/* Unsets and returns the earliest deadline that is not after `now`, or returns NULL. */
struct deadline *deadlines_pop_due(struct deadlines *set, int64_t now);

/* INT64_MAX when there is none. */
static inline int64_t deadlines_next(const struct deadlines *set)
{
    return set->first ? set->first->at : INT64_MAX;
}
