/* Objects of one size, without malloc's header or its cost. Freed objects are reused, and memory goes back
 * only in pool_fini. One thread owns a pool. */
#pragma once

#include "common/base.h"

struct pool {
    size_t object_bytes;
    size_t capacity, live;
    void *freed;
    struct pool_chunk *open, *full; /* Chunks with objects never handed out, and the others. */
};

void pool_init(struct pool *pool, size_t object_bytes);
/* Frees every object, live or not. */
void pool_fini(struct pool *pool);
/* After this succeeds, pool_get cannot fail while fewer than `count` objects are live. Reserved memory is not
 * touched until it is used. */
int pool_reserve(struct pool *pool, size_t count);
/* A zeroed object aligned to sixteen if its size is a multiple of that, else to eight; or NULL. */
void *pool_get(struct pool *pool);
void pool_put(struct pool *pool, void *object);
