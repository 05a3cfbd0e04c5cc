/* The figures of a run, and their JSON. docs/performance.md lists the fields. */
#pragma once

#include <jansson.h>

#include "perf/load/nodes.h"

/* The clocks at one moment. The ResourceManager's figures are zero without --rm-pid. */
struct sample {
    int64_t at_ns;
    int64_t own_cpu_ns;
    int64_t rm_cpu_ns, rm_resident_bytes;
};

struct phase_record {
    struct sample start, end;
    struct nodes_census nodes; /* At the end. */
    struct tally tally;
};

/* These fail the run when they fail. */
struct sample report_sample(struct run *run);
/* Each prints one line, at once. `phase` is NULL for a stage that is not one. */
void report_stage(struct run *run, const char *stage, const struct phase *phase);
void report_result(struct run *run, const struct phase_record *phases, const struct tally *total);
/* Takes `line`, which is NULL if there was no memory for it. */
void report_line(struct run *run, json_t *line);
