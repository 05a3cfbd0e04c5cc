/* Shows the outcomes of one trace under one configuration or two. */
#pragma once

#include "tools/replay/outcome.h"
#include "tools/replay/trace/trace.h"

enum { OUTCOMES_MAX = 2 };

struct comparison {
    const struct trace *trace;
    struct outcome outcomes[OUTCOMES_MAX];
    size_t count;
};

int replay_print_tables(const struct comparison *comparison, struct error *err);
int replay_print_json(const struct comparison *comparison, struct error *err);
int replay_write_plot(const struct comparison *comparison, const char *path, struct error *err);
