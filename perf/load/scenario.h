/* A run from start to end:
 *
 *   register -> submit -> fill -> each phase -> drain -> finish -> unregister
 *
 * A phase lasts for its time. Every other stage lasts until its work is done, and fails at the timeout. */
#pragma once

#include "perf/load/options.h"

/* Prints the stages and the report. Fails at the first thing that the ResourceManager gets wrong. */
int scenario_run(const struct options *options, struct error *err);
