/* An intrusive, balanced search tree in which each node sums up its subtree, so that a search can pass over
 * subtrees that hold nothing for it. Its shape depends only on the keys and on each node's `heat`, which the
 * caller takes from a hash. The functions are inline so that each user's callbacks are too. */
#pragma once

#include "common/base.h"

struct treap {
    struct treap *parent, *child[2];
    uint64_t heat;
};

struct treap_kind {
    bool (*is_before)(const struct treap *a, const struct treap *b);
    /* Recomputes the node's summary from itself and its children, and says whether that changed it. */
    bool (*summarize)(struct treap *node);
};

static inline struct treap **treap_slot(struct treap **root, const struct treap *node)
{
    return node->parent ? &node->parent->child[node->parent->child[1] == node] : root;
}

/* Call this after changing what a node contributes to the summaries. */
static inline void treap_refresh(const struct treap_kind *kind, struct treap *node)
{
    while (node && kind->summarize(node))
        node = node->parent;
}

/* Makes `node` the parent of its parent. */
static inline void treap_lift(const struct treap_kind *kind, struct treap **root, struct treap *node)
{
    struct treap *parent = node->parent;
    bool side = parent->child[1] == node;
    struct treap *inner = node->child[!side];
    *treap_slot(root, parent) = node;
    node->parent = parent->parent;
    node->child[!side] = parent;
    parent->parent = node;
    parent->child[side] = inner;
    if (inner)
        inner->parent = parent;
    kind->summarize(parent);
    kind->summarize(node);
}

static inline void treap_insert(const struct treap_kind *kind, struct treap **root, struct treap *node)
{
    struct treap **slot = root;
    node->parent = node->child[0] = node->child[1] = NULL;
    while (*slot) {
        node->parent = *slot;
        slot = &(*slot)->child[!kind->is_before(node, *slot)];
    }
    *slot = node;
    kind->summarize(node);
    while (node->parent && node->parent->heat < node->heat)
        treap_lift(kind, root, node);
    treap_refresh(kind, node->parent);
}

static inline void treap_remove(const struct treap_kind *kind, struct treap **root, struct treap *node)
{
    while (node->child[0] && node->child[1])
        treap_lift(kind, root, node->child[node->child[1]->heat > node->child[0]->heat]);
    struct treap *heir = node->child[0] ? node->child[0] : node->child[1];
    *treap_slot(root, node) = heir;
    if (heir)
        heir->parent = node->parent;
    treap_refresh(kind, node->parent);
}
