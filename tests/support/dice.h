/* Seeded random numbers, so that a failure can be replayed. */
#pragma once

#include "common/table.h"

static inline uint32_t dice_roll(uint64_t *state, size_t sides)
{
    *state = hash_more(*state, 1);
    return (uint32_t)(*state % sides);
}
