/* Runs a trace through the scheduler in virtual time. Equal inputs give equal outcomes. */
#pragma once

#include "tools/replay/outcome.h"
#include "tools/replay/trace/trace.h"

struct labelled_nodes {
    const char *label;
    int64_t count;
};

/* Its nodes are the first of the trace's hosts, and the labels go to the last of those. */
struct cluster {
    int64_t nodes;
    struct resource node_size;
    const struct labelled_nodes *labels;
    size_t label_count;
};

/* Called now and then with the part of the containers that have ended. */
typedef void progress_fn(const struct outcome *outcome, double done);

/* `conf_dir` may be NULL, for no files. The caller finishes `outcome` even after a failure. */
int replay_play(const struct trace *trace, const struct cluster *cluster, const char *conf_dir,
                progress_fn *progress, struct outcome *outcome, struct error *err);
