/* A bounded, lock-free queue of pointers from one producer thread to one consumer thread. */
#pragma once

#include "common/base.h"

struct ring;

/* `capacity` is a power of two. NULL without memory. */
struct ring *ring_new(size_t capacity);
void ring_free(struct ring *ring);

/* Producer: false if the ring is full. The consumer sees all that was written before the push. */
bool ring_push(struct ring *ring, void *item);
/* Consumer: NULL if the ring is empty. */
void *ring_pop(struct ring *ring);
