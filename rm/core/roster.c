#include <errno.h>

#include "rm/core/state.h"

enum { LONGEST_MEAN_CHAIN = 2 };

/* Hashed, since an AM could keep just the containers whose numbers share their low bits. */
static size_t chain_of(const struct roster *roster, int32_t attempt, int64_t number)
{
    return hash_u64((uint64_t)number ^ (uint64_t)attempt << 40) & (roster->capacity - 1);
}

struct container *roster_find(const struct roster *roster, int32_t attempt, int64_t number)
{
    struct container *at = roster->count > 0 ? roster->chains[chain_of(roster, attempt, number)] : NULL;
    while (at && (at->number != number || at->attempt != attempt))
        at = at->next_in_roster;
    return at;
}

static void put(struct roster *roster, struct container *container)
{
    struct container **head = &roster->chains[chain_of(roster, container->attempt, container->number)];
    container->next_in_roster = *head;
    *head = container;
    roster->count++;
}

int roster_add(struct roster *roster, struct container *container)
{
    if (roster->count / LONGEST_MEAN_CHAIN >= roster->capacity) {
        struct roster larger = {.capacity = MAX(roster->capacity * 2, 2)};
        if (!(larger.chains = calloc(larger.capacity, sizeof(void *))))
            return -ENOMEM;
        ROSTER_EACH(moved, roster)
            put(&larger, moved);
        free(roster->chains);
        *roster = larger;
    }
    put(roster, container);
    return 0;
}

void roster_remove(struct roster *roster, const struct container *container)
{
    struct container **at = &roster->chains[chain_of(roster, container->attempt, container->number)];
    while (*at != container)
        at = &(*at)->next_in_roster;
    *at = container->next_in_roster;
    roster->count--;
}

struct container *roster_next(const struct roster *roster, const struct container *container)
{
    struct container *next = container ? container->next_in_roster : NULL;
    for (size_t i = container ? chain_of(roster, container->attempt, container->number) + 1 : 0;
         !next && i < roster->capacity; i++)
        next = roster->chains[i];
    return next;
}

void roster_fini(struct roster *roster)
{
    free(roster->chains);
    *roster = (struct roster){0};
}
