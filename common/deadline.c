#include "common/deadline.h"

/* Joins two heaps, either of which may be empty. The result's sibling and back are left to the caller. */
static struct deadline *meld(struct deadline *a, struct deadline *b)
{
    if (!a || !b)
        return a ? a : b;
    struct deadline *top = b->at < a->at ? b : a;
    struct deadline *below = top == a ? b : a;
    below->sibling = top->child;
    if (top->child)
        top->child->back = below;
    below->back = top;
    top->child = below;
    return top;
}

/* Pairs the siblings from left to right, then joins the pairs from right to left. */
static struct deadline *meld_siblings(struct deadline *first)
{
    struct deadline *pairs = NULL;
    while (first) {
        struct deadline *second = first->sibling;
        struct deadline *rest = second ? second->sibling : NULL;
        struct deadline *pair = meld(first, second);
        pair->sibling = pairs;
        pairs = pair;
        first = rest;
    }
    struct deadline *all = NULL;
    while (pairs) {
        struct deadline *next = pairs->sibling;
        all = meld(all, pairs);
        pairs = next;
    }
    return all;
}

static void set_root(struct deadlines *set, struct deadline *root)
{
    set->first = root;
    if (root) {
        root->back = root;
        root->sibling = NULL;
    }
}

void deadline_cancel(struct deadlines *set, struct deadline *deadline)
{
    if (!deadline->back)
        return;
    struct deadline *children = meld_siblings(deadline->child);
    if (deadline == set->first) {
        set_root(set, children);
    } else {
        if (deadline->back->child == deadline)
            deadline->back->child = deadline->sibling;
        else
            deadline->back->sibling = deadline->sibling;
        if (deadline->sibling)
            deadline->sibling->back = deadline->back;
        set_root(set, meld(set->first, children));
    }
    deadline->child = deadline->sibling = deadline->back = NULL;
}

void deadline_set(struct deadlines *set, struct deadline *deadline, int64_t at)
{
    deadline_cancel(set, deadline);
    deadline->at = at;
    set_root(set, meld(set->first, deadline));
}

struct deadline *deadlines_pop_due(struct deadlines *set, int64_t now)
{
    struct deadline *first = set->first;
    if (!first || first->at > now)
        return NULL;
    deadline_cancel(set, first);
    return first;
}
