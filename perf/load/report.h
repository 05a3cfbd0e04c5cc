/* The figures of a run, and their JSON. docs/load-generator.md lists the fields. */
#pragma once

#include <jansson.h>

#include "perf/load/master.h"

/* The clocks at one moment. The ResourceManager's figures are zero without --rm-pid. */
struct sample {
    int64_t at_ns;
    int64_t own_cpu_ns;
    int64_t rm_cpu_ns, rm_resident_bytes;
};

struct phase_record {
    struct sample start, end;
    struct nodes_census nodes; /* At the end. */
    struct master_census masters;
    struct tally tally;
};

struct stage_record {
    const char *name;
    struct sample start, end;
    int64_t remaining; /* The work that it left undone. */
};

/* These fail the run when they fail. */
struct sample report_sample(struct run *run);
void report_add_stage(struct run *run, json_t *stages, const struct stage_record *record);
/* Each prints one line, at once. `phase` is NULL for a stage that is not one. */
void report_stage(struct run *run, const char *stage, const struct phase *phase);
void report_result(struct run *run, json_t *stages, const struct phase_record *phases,
                   const struct tally *total);
/* Takes `line`, which is NULL if there was no memory for it. */
void report_line(struct run *run, json_t *line);
