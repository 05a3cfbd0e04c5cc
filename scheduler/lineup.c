#include "scheduler/lineup.h"

#include "common/table.h"

static struct bidder *bidder_of(const struct treap *node)
{
    return CONTAINER_OF(node, struct bidder, node);
}

static size_set subtree_wants(const struct treap *node)
{
    return node ? bidder_of(node)->subtree : 0;
}

static bool is_before(const struct treap *a, const struct treap *b)
{
    return bidder_is_before(bidder_of(a), bidder_of(b));
}

static bool summarize(struct treap *node)
{
    struct bidder *bidder = bidder_of(node);
    size_set before = bidder->subtree;
    bidder->subtree = bidder->wants | subtree_wants(node->child[0]) | subtree_wants(node->child[1]);
    return bidder->subtree != before;
}

static const struct treap_kind kind = {is_before, summarize};

void lineup_update(struct lineup *lineup, struct bidder *bidder, rank_t rank, uint64_t serial, size_set wants)
{
    bool stays = bidder->wants && wants && bidder->rank == rank && bidder->serial == serial;
    if (bidder->wants && !stays)
        treap_remove(&kind, &lineup->root, &bidder->node);
    bidder->rank = rank;
    bidder->serial = serial;
    bidder->wants = wants;
    if (stays) {
        treap_refresh(&kind, &bidder->node);
    } else if (wants) {
        bidder->node.heat = hash_u64(bidder->serial);
        treap_insert(&kind, &lineup->root, &bidder->node);
    }
}

size_set lineup_wants(const struct lineup *lineup)
{
    return subtree_wants(lineup->root);
}

static struct bidder *first_below(const struct treap *node, size_set sizes)
{
    while (subtree_wants(node) & sizes) {
        if (subtree_wants(node->child[0]) & sizes)
            node = node->child[0];
        else if (bidder_of(node)->wants & sizes)
            return bidder_of(node);
        else
            node = node->child[1];
    }
    return NULL;
}

struct bidder *lineup_first(const struct lineup *lineup, size_set sizes)
{
    return first_below(lineup->root, sizes);
}

struct bidder *lineup_next(const struct bidder *bidder, size_set sizes)
{
    const struct treap *node = &bidder->node;
    struct bidder *found = first_below(node->child[1], sizes);
    for (; !found && node->parent; node = node->parent) {
        const struct treap *parent = node->parent;
        if (parent->child[0] == node)
            found =
                bidder_of(parent)->wants & sizes ? bidder_of(parent) : first_below(parent->child[1], sizes);
    }
    return found;
}
