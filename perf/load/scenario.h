/* A run from start to end:
 *
 *   register -> refresh -> submit -> fill -> accept -> block -> each phase -> drain -> finish -> unregister
 *
 * A phase lasts for its time. Every other stage lasts until its work is done, and fails at the timeout.
 * Refresh, accept and block are left out if the options give them nothing to do. A phase that fills the
 * cluster further is preceded by drain, fill and block. Against an echo there are only the phases. */
#pragma once

#include "perf/load/options.h"

/* Prints the stages and the report. Fails at the first thing that the ResourceManager gets wrong. */
int scenario_run(const struct options *options, struct error *err);
