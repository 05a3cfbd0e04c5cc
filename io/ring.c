#include "io/ring.h"

#include <assert.h>
#include <stdatomic.h>
#include <string.h>

/* Each side keeps a stale copy of the other's count, and reads the real one only when the copy says that the
 * ring is full or empty. */
struct ring_side {
    _Alignas(CACHE_LINE_BYTES) atomic_size_t count;
    size_t other_count;
    size_t mask;
};

struct ring {
    struct ring_side producer, consumer;
    void *items[];
};

struct ring *ring_new(size_t capacity)
{
    assert(powerof2(capacity) && capacity > 0);
    size_t bytes = roundup(sizeof(struct ring) + capacity * sizeof(void *), (size_t)CACHE_LINE_BYTES);
    struct ring *ring = aligned_alloc(CACHE_LINE_BYTES, bytes);
    if (!ring)
        return NULL;
    memset(ring, 0, sizeof(*ring));
    ring->producer.mask = ring->consumer.mask = capacity - 1;
    return ring;
}

void ring_free(struct ring *ring)
{
    free(ring);
}

bool ring_push(struct ring *ring, void *item)
{
    struct ring_side *own = &ring->producer;
    size_t pushed = atomic_load_explicit(&own->count, memory_order_relaxed);
    if (pushed - own->other_count > own->mask) {
        /* Pairs with the release in ring_pop: the slot has been read. */
        own->other_count = atomic_load_explicit(&ring->consumer.count, memory_order_acquire);
        if (pushed - own->other_count > own->mask)
            return false;
    }
    ring->items[pushed & own->mask] = item;
    atomic_store_explicit(&own->count, pushed + 1, memory_order_release);
    return true;
}

void *ring_pop(struct ring *ring)
{
    struct ring_side *own = &ring->consumer;
    size_t popped = atomic_load_explicit(&own->count, memory_order_relaxed);
    if (popped == own->other_count) {
        /* Pairs with the release in ring_push: the slot has been written. */
        own->other_count = atomic_load_explicit(&ring->producer.count, memory_order_acquire);
        if (popped == own->other_count)
            return NULL;
    }
    void *item = ring->items[popped & own->mask];
    atomic_store_explicit(&own->count, popped + 1, memory_order_release);
    return item;
}
