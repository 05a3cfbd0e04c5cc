#include "common/histogram.h"

#include <math.h>

static size_t bucket_of(uint64_t value)
{
    if (value < HISTOGRAM_STEPS)
        return value;
    size_t shift = (size_t)(63 - HISTOGRAM_STEP_BITS - __builtin_clzll(value));
    return shift * HISTOGRAM_STEPS + (value >> shift);
}

static uint64_t bucket_middle(size_t bucket)
{
    if (bucket < HISTOGRAM_STEPS)
        return bucket;
    size_t shift = bucket / HISTOGRAM_STEPS - 1;
    uint64_t start = (uint64_t)(HISTOGRAM_STEPS + bucket % HISTOGRAM_STEPS) << shift;
    return start + (UINT64_C(1) << shift) / 2;
}

static void widen(struct histogram *histogram, uint64_t count, uint64_t min, uint64_t max)
{
    histogram->min = histogram->count ? MIN(histogram->min, min) : min;
    histogram->max = MAX(histogram->max, max);
    histogram->count += count;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    widen(histogram, 1, value, value);
    histogram->buckets[bucket_of(value)]++;
}

void histogram_merge(struct histogram *sum, const struct histogram *part)
{
    if (part->count == 0)
        return;
    widen(sum, part->count, part->min, part->max);
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->buckets[i] += part->buckets[i];
}

uint64_t histogram_quantile(const struct histogram *histogram, double fraction)
{
    /* The small factor keeps a product such as 0.07 * 100, which rounds upwards, from gaining a rank. */
    double rank = ceil(fraction * (double)histogram->count * (1 - 1e-15));
    if (rank <= 1)
        return histogram->min;
    if (rank >= (double)histogram->count)
        return histogram->max;
    size_t bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < (uint64_t)rank; seen += histogram->buckets[bucket])
        bucket++;
    uint64_t middle = bucket_middle(bucket);
    return MIN(MAX(middle, histogram->min), histogram->max);
}
