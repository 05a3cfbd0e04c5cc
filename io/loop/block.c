#include "io/loop/block.h"

#include <sanitizer/asan_interface.h>
#include <string.h>

enum { SMALLEST_BYTES = 256, MAX_SPARE_BYTES = 2 << 20 };

/* BLOCK_CLASSES for a size that is too large to cache. */
static unsigned class_of(size_t capacity)
{
    unsigned rank = 0;
    while (rank < BLOCK_CLASSES && ((size_t)SMALLEST_BYTES << rank) < capacity)
        rank++;
    return rank;
}

static struct block *block_get(struct block_cache *cache, size_t capacity)
{
    unsigned rank = class_of(capacity);
    struct block *block = NULL;
    if (rank < BLOCK_CLASSES) {
        capacity = (size_t)SMALLEST_BYTES << rank;
        block = cache->spare[rank];
    }
    if (block) {
        cache->spare[rank] = block->next_spare;
        cache->spare_bytes -= capacity;
        ASAN_UNPOISON_MEMORY_REGION(block->bytes, capacity);
    } else if (!(block = malloc(sizeof(*block) + capacity))) {
        return NULL;
    }
    *block = (struct block){.capacity = capacity};
    return block;
}

void block_release(struct block_cache *cache, struct block **block)
{
    struct block *spare = *block;
    if (!spare)
        return;
    *block = NULL;
    unsigned rank = class_of(spare->capacity);
    if (rank == BLOCK_CLASSES || cache->spare_bytes + spare->capacity > MAX_SPARE_BYTES) {
        free(spare);
        return;
    }
    spare->next_spare = cache->spare[rank];
    cache->spare[rank] = spare;
    cache->spare_bytes += spare->capacity;
    ASAN_POISON_MEMORY_REGION(spare->bytes, spare->capacity);
}

uint8_t *block_extend(struct block_cache *cache, struct block **block, size_t len)
{
    struct block *old = *block;
    if (!old || len > old->capacity - old->end) {
        size_t kept = block_len(old);
        struct block *larger = len < SIZE_MAX / 4 ? block_get(cache, kept + MAX(kept, len)) : NULL;
        if (!larger)
            return NULL;
        if (old)
            memcpy(larger->bytes, old->bytes + old->start, kept);
        larger->end = kept;
        block_release(cache, block);
        *block = larger;
    }
    (*block)->end += len;
    return (*block)->bytes + (*block)->end - len;
}

void block_cache_fini(struct block_cache *cache)
{
    for (size_t i = 0; i < BLOCK_CLASSES; i++) {
        while (cache->spare[i]) {
            struct block *block = cache->spare[i];
            cache->spare[i] = block->next_spare;
            free(block);
        }
    }
    cache->spare_bytes = 0;
}
