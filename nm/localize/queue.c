#include "nm/localize/queue.h"

#include <errno.h>

enum {
    LARGE_BYTES = 4 << 20, /* With less to go, a download ends soon enough. */
    PASSING_RATIO = 8,
    UNKNOWN_RANKS_AS_BYTES = 1 << 20,
    TURN_MS = 3000,
    /* Each held download is a process. Small files have room that the other reasons cannot use up. */
    HELD_PER_SLOT = 1,
    HELD_PER_SLOT_FOR_SMALL = 3,
};

struct share {
    struct app_id app;
    struct list waiting; /* Smallest first. */
    size_t tickets, running;
    struct list link;
};

static uint64_t rank_of(const struct ticket *ticket)
{
    return ticket->left_bytes ?: UNKNOWN_RANKS_AS_BYTES;
}

static struct share *share_of(struct download_queue *queue, struct app_id app)
{
    LIST_EACH(share, &queue->shares, struct share, link)
        if (app_id_equal(share->app, app))
            return share;
    struct share *share = calloc(1, sizeof(*share));
    if (share) {
        share->app = app;
        list_append(&queue->shares, &share->link);
    }
    return share;
}

int queue_add(struct download_queue *queue, struct ticket *ticket)
{
    struct share *share = share_of(queue, ticket->app);
    if (!share)
        return -ENOMEM;
    *ticket = (struct ticket){ticket->app, ticket->left_bytes, .state = TICKET_WAITING, .share = share};
    share->tickets++;
    struct list *after = &share->waiting;
    while (!list_empty(&share->waiting) && after->prev != &share->waiting &&
           rank_of(CONTAINER_OF(after->prev, struct ticket, link)) > rank_of(ticket))
        after = after->prev;
    list_append(after, &ticket->link);
    return 0;
}

static void move(struct download_queue *queue, struct ticket *ticket, enum ticket_state state)
{
    list_remove(&ticket->link);
    if (ticket->state == TICKET_RUNNING) {
        queue->running_count--;
        ticket->share->running--;
    } else if (ticket->state == TICKET_HELD) {
        queue->held_count--;
    }
    ticket->state = state;
    if (state == TICKET_RUNNING) {
        queue->running_count++;
        ticket->share->running++;
        list_append(&queue->running, &ticket->link);
        list_remove(&ticket->share->link);
        list_append(&queue->shares, &ticket->share->link);
    } else if (state == TICKET_HELD) {
        queue->held_count++;
        list_append(&queue->held, &ticket->link);
    }
}

void queue_remove(struct download_queue *queue, struct ticket *ticket)
{
    if (ticket->state == TICKET_OUT)
        return;
    move(queue, ticket, TICKET_OUT);
    if (--ticket->share->tickets == 0) {
        list_remove(&ticket->share->link);
        free(ticket->share);
    }
    ticket->share = NULL;
}

void queue_elapse(struct download_queue *queue, int64_t elapsed_ms)
{
    LIST_EACH(ticket, &queue->running, struct ticket, link) {
        ticket->ran_ms += elapsed_ms;
        ticket->idle_ms += elapsed_ms;
    }
    LIST_EACH(ticket, &queue->held, struct ticket, link)
        ticket->held_ms += elapsed_ms;
}

static bool may_pass(const struct download_queue *queue, const struct ticket *waiting,
                     const struct ticket *running)
{
    bool is_owed_time = running->held_ms > running->ran_ms + TURN_MS;
    bool is_large = running->left_bytes >= LARGE_BYTES;
    if (!is_owed_time && is_large && waiting->left_bytes > 0 &&
        waiting->left_bytes <= running->left_bytes / PASSING_RATIO)
        return queue->held_count < queue->slots * HELD_PER_SLOT_FOR_SMALL;
    if (waiting->share == running->share || queue->held_count >= queue->slots * HELD_PER_SLOT)
        return false;
    if (running->idle_ms >= TURN_MS)
        return true;
    bool has_had_a_turn = running->ran_ms >= TURN_MS;
    return !is_owed_time && has_had_a_turn &&
           (waiting->share->running + 1 < running->share->running || (is_large && waiting->left_bytes == 0));
}

static struct ticket *victim_of(struct download_queue *queue, const struct ticket *waiting)
{
    struct ticket *best = NULL;
    LIST_EACH(running, &queue->running, struct ticket, link)
        if (may_pass(queue, waiting, running) &&
            (!best || running->share->running > best->share->running ||
             (running->share->running == best->share->running && running->left_bytes > best->left_bytes)))
            best = running;
    return best;
}

struct ticket *queue_next(struct download_queue *queue, struct ticket **held)
{
    bool is_full = queue->running_count >= queue->slots;
    struct ticket *next = is_full ? NULL : LIST_HEAD_ITEM(&queue->held, struct ticket, link);
    *held = NULL;
    if (!next) {
        LIST_EACH(share, &queue->shares, struct share, link) {
            struct ticket *first = LIST_HEAD_ITEM(&share->waiting, struct ticket, link), *victim = NULL;
            if (first && (!next || share->running < next->share->running) &&
                (!is_full || (victim = victim_of(queue, first)))) {
                next = first;
                *held = victim;
            }
        }
    }
    if (*held)
        move(queue, *held, TICKET_HELD);
    if (next)
        move(queue, next, TICKET_RUNNING);
    return next;
}
