/* A log-linear histogram of unsigned values, in the caller's unit. A zeroed `struct histogram` is empty, and
 * nothing is allocated. One thread writes a histogram; several threads keep one each and merge them.
 *
 * Each power of two is cut into HISTOGRAM_STEPS equal buckets. So values below 64 are kept exactly, and a
 * quantile of larger ones is within 1/64 of the truth. */
#pragma once

#include "common/base.h"

enum {
    HISTOGRAM_STEP_BITS = 5,
    HISTOGRAM_STEPS = 1 << HISTOGRAM_STEP_BITS,
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_STEP_BITS + 1) * HISTOGRAM_STEPS,
};

struct histogram {
    uint64_t count;
    uint64_t min, max; /* Exact; zero when empty. */
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t value);
/* Leaves `sum` as if it had been given the values of `part` too. */
void histogram_merge(struct histogram *sum, const struct histogram *part);
/* The least value that `fraction` (0 to 1) of the values do not exceed. Zero when empty. */
uint64_t histogram_quantile(const struct histogram *histogram, double fraction);
