/* Plays a script, whose steps docs/load-generator.md lists, and prints who holds what. */
#pragma once

#include "perf/load/options.h"

int script_play(const struct options *options, struct error *err);
