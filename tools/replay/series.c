#include "tools/replay/series.h"

static void widen(struct series *series)
{
    for (size_t i = 0; i < SERIES_SPANS; i++)
        series->area[i] = i < SERIES_SPANS / 2 ? series->area[2 * i] + series->area[2 * i + 1] : 0;
    series->span_shift++;
}

void series_add(struct series *series, int64_t now_ms, double change)
{
    while (now_ms >> series->span_shift >= SERIES_SPANS)
        widen(series);
    while (series->since_ms < now_ms) {
        int64_t span = series->since_ms >> series->span_shift;
        int64_t until_ms = MIN((span + 1) << series->span_shift, now_ms);
        series->area[span] += series->level * (double)(until_ms - series->since_ms);
        series->since_ms = until_ms;
    }
    series->level += change;
}

double series_area(const struct series *series)
{
    double area = 0;
    for (size_t i = 0; i < SERIES_SPANS; i++)
        area += series->area[i];
    return area;
}

double series_mean(const struct series *series, double from_ms, double to_ms)
{
    double span_ms = (double)(INT64_C(1) << series->span_shift), known_ms = (double)series->since_ms,
           area = 0;
    for (size_t i = (size_t)(from_ms / span_ms); (double)i * span_ms < MIN(to_ms, known_ms); i++) {
        double start = (double)i * span_ms, end = MIN(start + span_ms, known_ms);
        area += series->area[i] * MAX(MIN(end, to_ms) - MAX(start, from_ms), 0) / (end - start);
    }
    return to_ms > from_ms ? area / (to_ms - from_ms) : 0;
}
