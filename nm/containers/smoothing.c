#include "nm/containers/smoothing.h"

#include <math.h>

#define HALF_LIFE_S 10.0
/* CPU time advances in scheduler ticks, so a rate over less than this is mostly noise. */
#define MIN_INTERVAL_S 0.1

static uint64_t follow(uint64_t smoothed, uint64_t measured, double elapsed_s)
{
    if (measured >= smoothed)
        return measured;
    return measured + (uint64_t)((double)(smoothed - measured) * exp2(-elapsed_s / HALF_LIFE_S));
}

void usage_begin_run(struct smoothed_usage *smoothed, int64_t now_ns)
{
    *smoothed = (struct smoothed_usage){smoothed->usage, now_ns, 0, smoothed->usage.cpu_ns};
}

void usage_add_sample(struct smoothed_usage *smoothed, const struct sample *sample)
{
    struct usage *usage = &smoothed->usage;
    double elapsed_s = (double)(sample->at_ns - smoothed->at_ns) / 1e9;
    usage->cpu_ns = smoothed->earlier_cpu_ns + sample->cpu_ns;
    usage->memory_bytes = sample->memory_bytes;
    usage->peak_memory_bytes = MAX(usage->peak_memory_bytes, sample->peak_memory_bytes);
    usage->working_set_bytes = MAX(usage->working_set_bytes, sample->unreclaimable_bytes);
    if (elapsed_s < MIN_INTERVAL_S)
        return;
    uint64_t millicores = (uint64_t)((double)(sample->cpu_ns - smoothed->cpu_ns) / 1e6 / elapsed_s);
    usage->cpu_millicores = (uint32_t)follow(usage->cpu_millicores, MIN(millicores, UINT32_MAX), elapsed_s);
    usage->working_set_bytes = follow(usage->working_set_bytes, sample->unreclaimable_bytes, elapsed_s);
    smoothed->at_ns = sample->at_ns;
    smoothed->cpu_ns = sample->cpu_ns;
}
