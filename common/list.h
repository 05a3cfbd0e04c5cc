/* An intrusive, circular, doubly linked list. One type serves as head and as link. A zeroed `struct list` is
 * an empty head or an unlinked link. */
#pragma once

#include "common/base.h"

struct list {
    struct list *next, *prev;
};

static inline bool list_empty(const struct list *head)
{
    return !head->next || head->next == head;
}

static inline bool list_linked(const struct list *link)
{
    return link->next != NULL;
}

/* Puts `link` in front of `at`; with a head as `at`, that is the end of the list. */
static inline void list_append(struct list *at, struct list *link)
{
    if (!at->next)
        at->next = at->prev = at;
    link->next = at;
    link->prev = at->prev;
    at->prev->next = link;
    at->prev = link;
}

/* Does nothing to an unlinked link. */
static inline void list_remove(struct list *link)
{
    if (!link->next)
        return;
    link->prev->next = link->next;
    link->next->prev = link->prev;
    link->next = link->prev = NULL;
}

static inline void *list_owner(const struct list *head, struct list *link, size_t offset)
{
    return link && link != head ? (char *)link - offset : NULL;
}

/* Unlinks the first link and returns it, or NULL. */
static inline struct list *list_pop(struct list *head)
{
    if (list_empty(head))
        return NULL;
    struct list *link = head->next;
    head->next = link->next;
    link->next->prev = head;
    link->next = link->prev = NULL;
    return link;
}

/* These yield NULL when there is no such item. */
#define LIST_HEAD_ITEM(head, type, member) ((type *)list_owner(head, (head)->next, offsetof(type, member)))
#define LIST_POP_ITEM(head, type, member) ((type *)list_owner(head, list_pop(head), offsetof(type, member)))

/* Declares `item`. The body may unlink or free that item, but no other. */
#define LIST_EACH(item, head, type, member)                                                                  \
    for (__typeof__(type) *item = LIST_HEAD_ITEM(head, type, member), *item##_next = NULL; /* NOLINT */      \
         (item) && (item##_next = list_owner(head, (item)->member.next, offsetof(type, member)), true);      \
         (item) = item##_next)
