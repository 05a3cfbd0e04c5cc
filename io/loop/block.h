/* Byte buffers that a loop lends to whoever has bytes in hand, so that an idle connection holds none and a
 * busy one does not call malloc. */
#pragma once

#include "common/base.h"

enum { BLOCK_CLASSES = 10 };

struct block {
    struct block *next_spare;
    size_t capacity;
    size_t start, end; /* The content is bytes[start..end). */
    uint8_t bytes[];
};

/* A zeroed cache is empty. */
struct block_cache {
    struct block *spare[BLOCK_CLASSES];
    size_t spare_bytes;
};

void block_cache_fini(struct block_cache *cache);

/* Adds `len` unset bytes to *block, which may be NULL and may move, and returns where they start. Without
 * memory it returns NULL and changes nothing. */
uint8_t *block_extend(struct block_cache *cache, struct block **block, size_t len);
/* Gives *block back, unless it is NULL, and sets it to NULL. */
void block_release(struct block_cache *cache, struct block **block);

static inline size_t block_len(const struct block *block)
{
    return block ? block->end - block->start : 0;
}
