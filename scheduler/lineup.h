/* Bidders in the order in which they are served: the requests of an application, or the members of a queue.
 *
 * Each bidder says which sizes it wants, as one bit for each (see sizes.h). Finding the first bidder that
 * wants any of a set of sizes takes logarithmic time, however many others stand in front of it. */
#pragma once

#include "scheduler/treap.h"

typedef unsigned __int128 size_set;
typedef unsigned __int128 rank_t;

#define ALL_SIZES (~(size_set)0)

struct bidder {
    struct treap node;
    rank_t rank;
    uint64_t serial;         /* Orders equal ranks. No two bidders in a lineup share one. */
    size_set wants, subtree; /* It stands in its lineup exactly while `wants` is not empty. */
};

struct lineup {
    struct treap *root;
};

static inline bool bidder_is_before(const struct bidder *a, const struct bidder *b)
{
    return a->rank != b->rank ? a->rank < b->rank : a->serial < b->serial;
}

/* Enters, moves or removes the bidder, as its new rank and wants require. */
void lineup_update(struct lineup *lineup, struct bidder *bidder, rank_t rank, uint64_t serial,
                   size_set wants);
/* All that its bidders want. */
size_set lineup_wants(const struct lineup *lineup);
/* The first bidder that wants one of `sizes`, or NULL. */
struct bidder *lineup_first(const struct lineup *lineup, size_set sizes);
/* The next such bidder after `bidder`, which stands in a lineup. */
struct bidder *lineup_next(const struct bidder *bidder, size_set sizes);
