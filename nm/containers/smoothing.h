/* Turns samples into the figures that are reported. The smoothed ones rise at once and fall slowly, so that a
 * container cannot shed its charge by pausing. */
#pragma once

#include "nm/launcher/protocol.h"

struct smoothed_usage {
    struct usage usage;
    int64_t at_ns;   /* Of the last sample that had a say in the rate. Start it at the time of the launch. */
    uint64_t cpu_ns; /* At that time. */
};

void usage_add_sample(struct smoothed_usage *smoothed, const struct sample *sample);
