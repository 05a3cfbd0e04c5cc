/* A level that changes in steps, averaged over a fixed number of spans that widen as time goes on. A zeroed
 * `struct series` is at zero since time zero. */
#pragma once

#include "common/base.h"

enum { SERIES_SPANS = 512 };

struct series {
    double level;
    int64_t since_ms;
    int span_shift;            /* A span is 2 to this power, in milliseconds. */
    double area[SERIES_SPANS]; /* Level times milliseconds. */
};

void series_add(struct series *series, int64_t now_ms, double change);
/* Over the time until the last change. */
double series_area(const struct series *series);
/* The mean level between two times. */
double series_mean(const struct series *series, double from_ms, double to_ms);
