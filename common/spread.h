/* A coarse histogram that is small enough to keep by the hundred, and plain enough for a BPF program to fill:
 * four buckets to each power of two, so that a bucket's middle is within an eighth of its values. A zeroed
 * one is empty. */
#pragma once

#include <linux/types.h>

/* The last bucket also takes all that is larger: in nanoseconds, from about half an hour. */
enum { SPREAD_STEPS = 4, SPREAD_BUCKETS = 160 };

struct spread {
    __u64 sum, max;
    __u64 buckets[SPREAD_BUCKETS];
};

static inline __u32 spread_bucket(__u64 value)
{
    if (value < SPREAD_STEPS)
        return (__u32)value;
#ifdef __bpf__ /* It has no instruction that counts zeros. */
    __u32 power = 0;
    for (__u32 step = 32; step > 0; step /= 2)
        power += value >> (power + step) ? step : 0;
#else
    __u32 power = 63 - (__u32)__builtin_clzll(value);
#endif
    __u32 bucket = (power - 2) * SPREAD_STEPS + (__u32)(value >> (power - 2));
    return bucket < SPREAD_BUCKETS ? bucket : SPREAD_BUCKETS - 1;
}

/* The least value of a bucket. */
static inline __u64 spread_floor(__u32 bucket)
{
    if (bucket < SPREAD_STEPS)
        return bucket;
    return (__u64)(SPREAD_STEPS + bucket % SPREAD_STEPS) << (bucket / SPREAD_STEPS - 1);
}
