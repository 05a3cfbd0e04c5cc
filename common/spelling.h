/* Finds the word that somebody probably meant. */
#pragma once

#include "common/base.h"

/* Start with only `written` set, offer each candidate, and read `best`, which stays NULL if none is close. */
struct spelling {
    const char *written;
    const char *best; /* Borrowed from the caller. */
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *candidate);
/* The same over a list that ends with NULL. */
const char *spelling_nearest(const char *written, const char *const *candidates);
