#include "common/spelling.h"

#include <ctype.h>
#include <string.h>

enum { WORD_MAX = 160, EDITS_MAX = 2, LETTERS_PER_EDIT = 4 };

/* A wrong case or separator is hardly a difference. */
static int fold(char letter)
{
    return letter == '_' || letter == '.' ? '-' : tolower((unsigned char)letter);
}

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edits_between(const char *a, size_t a_len, const char *b, size_t b_len)
{
    size_t rows[3][WORD_MAX + 1] = {0};
    for (size_t i = 0; i <= a_len; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            size_t edits = MIN(above[j], row[j - 1]) + 1;
            edits = MIN(edits, above[j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                edits = MIN(edits, two_above[j - 2] + 1);
            row[j] = edits;
        }
    }
    return rows[a_len % 3][b_len];
}

void spelling_offer(struct spelling *spelling, const char *candidate)
{
    size_t written_len = strlen(spelling->written), candidate_len = strlen(candidate);
    size_t longer = MAX(written_len, candidate_len), allowed = MIN(EDITS_MAX, longer / LETTERS_PER_EDIT);
    if (longer > WORD_MAX || longer - MIN(written_len, candidate_len) > allowed)
        return;
    size_t distance = edits_between(spelling->written, written_len, candidate, candidate_len);
    if (distance <= allowed && (!spelling->best || distance < spelling->distance)) {
        spelling->best = candidate;
        spelling->distance = distance;
    }
}

const char *spelling_nearest(const char *written, const char *const *candidates)
{
    struct spelling spelling = {.written = written};
    for (; *candidates; candidates++)
        spelling_offer(&spelling, *candidates);
    return spelling.best;
}
