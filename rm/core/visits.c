/* An open-addressed table of words, each for a block of neighbouring serials:
 *
 *   | the block's number (18 bits) | has a token (7) | is visited (7) |
 *
 * A word in use has a visit, so zero is a free one. */
#include "rm/core/visits.h"

#include <errno.h>

#include "common/table.h"

enum { BLOCK = 7, NUMBER_SHIFT = 2 * BLOCK, TOKEN_BITS = ((1 << BLOCK) - 1) << BLOCK };
_Static_assert(NODES_MAX / BLOCK < 1 << (32 - NUMBER_SHIFT), "a block's number must fit in its word");

/* The block's word, or the free one that it would take. */
static uint32_t *word_of(const struct visits *visits, uint32_t block)
{
    size_t mask = visits->capacity - 1, i = hash_u64(block) & mask;
    while (visits->words[i] && visits->words[i] >> NUMBER_SHIFT != block)
        i = (i + 1) & mask;
    return &visits->words[i];
}

static int grow(struct visits *visits)
{
    struct visits larger = {.capacity = MAX(visits->capacity * 2, 4), .count = visits->count};
    if (!(larger.words = calloc(larger.capacity, sizeof(*larger.words))))
        return -ENOMEM;
    for (size_t i = 0; i < visits->capacity; i++)
        if (visits->words[i])
            *word_of(&larger, visits->words[i] >> NUMBER_SHIFT) = visits->words[i];
    free(visits->words);
    *visits = larger;
    return 0;
}

int visits_add(struct visits *visits, uint32_t serial)
{
    if (visits->count >= visits->capacity / 4 * 3 && grow(visits) < 0)
        return -ENOMEM;
    uint32_t *word = word_of(visits, serial / BLOCK), before = *word;
    visits->count += before == 0;
    *word |= serial / BLOCK << NUMBER_SHIFT | 1U << serial % BLOCK;
    return *word != before;
}

bool visits_give_token(struct visits *visits, uint32_t serial)
{
    uint32_t *word = word_of(visits, serial / BLOCK), before = *word;
    *word |= 1U << (BLOCK + serial % BLOCK);
    return *word != before;
}

void visits_forget_tokens(struct visits *visits)
{
    for (size_t i = 0; i < visits->capacity; i++)
        visits->words[i] &= ~(uint32_t)TOKEN_BITS;
}

bool visits_next(const struct visits *visits, size_t *cursor, uint32_t *serial)
{
    while (*cursor < (size_t)visits->capacity * BLOCK) {
        uint32_t word = visits->words[*cursor / BLOCK], bit = (uint32_t)(*cursor % BLOCK);
        *cursor += word ? 1 : BLOCK;
        if (word >> bit & 1) {
            *serial = (word >> NUMBER_SHIFT) * BLOCK + bit;
            return true;
        }
    }
    return false;
}

void visits_fini(struct visits *visits)
{
    free(visits->words);
    *visits = (struct visits){0};
}
