/* Splits CSV into rows of cells, in place, and keeps count of the lines. */
#pragma once

#include "common/error.h"

enum { CELLS_MAX = 256 };

struct cells {
    char *at;
    char separator;
    size_t next_line; /* Of `at`. */

    /* The last row. Its cells are unquoted and trimmed, and the empty ones at its end are not counted. */
    size_t line, count;
    size_t written_count; /* With those. */
    const char *cell[CELLS_MAX];
};

/* 1 for a row that has something, 0 at the end, or -EINVAL. */
int cells_next(struct cells *cells, struct error *err);
