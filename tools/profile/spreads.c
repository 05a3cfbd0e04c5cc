#include "tools/profile/spreads.h"

#include <inttypes.h>
#include <math.h>

enum { BAR_COLUMNS = 40, POWERS = SPREAD_BUCKETS / SPREAD_STEPS };

uint64_t spread_count(const struct spread *spread)
{
    uint64_t count = 0;
    for (size_t i = 0; i < SPREAD_BUCKETS; i++)
        count += spread->buckets[i];
    return count;
}

uint64_t spread_quantile(const struct spread *spread, double fraction)
{
    uint64_t rank = MAX((uint64_t)ceil(fraction * (double)spread_count(spread)), 1), seen = 0;
    for (__u32 i = 0; i < SPREAD_BUCKETS; i++)
        if ((seen += spread->buckets[i]) >= rank)
            return MIN((spread_floor(i) + spread_floor(i + 1)) / 2, spread->max);
    return 0;
}

void spread_merge(struct spread *sum, const struct spread *part)
{
    for (size_t i = 0; i < SPREAD_BUCKETS; i++)
        sum->buckets[i] += part->buckets[i];
    sum->sum += part->sum;
    sum->max = MAX(sum->max, part->max);
}

void spread_subtract(struct spread *spread, const struct spread *earlier)
{
    __u64 ceiling = 0;
    for (__u32 i = 0; i < SPREAD_BUCKETS; i++) {
        spread->buckets[i] -= MIN(earlier->buckets[i], spread->buckets[i]);
        if (spread->buckets[i] > 0)
            ceiling = i + 1 < SPREAD_BUCKETS ? spread_floor(i + 1) - 1 : spread->max;
    }
    spread->sum -= MIN(earlier->sum, spread->sum);
    spread->max = MIN(MIN(spread->max, ceiling), spread->sum);
}

struct unit_text nanoseconds_text(uint64_t value)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double shown = (double)value;
    size_t unit = 0;
    for (; shown >= 999.5 && unit + 1 < ARRAY_LEN(units); unit++)
        shown /= 1000;
    struct unit_text out;
    int decimals = unit == 0 || shown >= 99.95 ? 0 : shown >= 9.995 ? 1 : 2;
    snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, shown, units[unit]);
    return out;
}

struct unit_text count_text(uint64_t value)
{
    struct unit_text out;
    snprintf(out.text, sizeof(out.text), "%" PRIu64, value);
    return out;
}

void spread_cells(struct grid *grid, const struct spread *spread, value_text_fn *text)
{
    uint64_t count = spread_count(spread);
    const uint64_t values[] = {spread->sum / MAX(count, 1), spread_quantile(spread, 0.5),
                               spread_quantile(spread, 0.99), spread->max};
    grid_text(grid, count_text(count).text);
    for (size_t i = 0; i < ARRAY_LEN(values); i++)
        grid_text(grid, count > 0 ? text(values[i]).text : "");
}

void spread_draw(const struct spread *spread, value_text_fn *text, FILE *out)
{
    static const char bar[BAR_COLUMNS + 1] = "########################################";
    uint64_t counts[POWERS] = {0}, most = 1;
    __u32 first = POWERS, end = 0;
    for (__u32 power = 0; power < POWERS; power++) {
        for (__u32 step = 0; step < SPREAD_STEPS; step++)
            counts[power] += spread->buckets[power * SPREAD_STEPS + step];
        if (counts[power] == 0)
            continue;
        first = MIN(first, power);
        end = power + 1;
        most = MAX(most, counts[power]);
    }
    for (__u32 power = first; power < end; power++)
        fprintf(out, "  %7s to %7s %9" PRIu64 " |%-*.*s|\n", text(spread_floor(power * SPREAD_STEPS)).text,
                text(spread_floor((power + 1) * SPREAD_STEPS)).text, counts[power], BAR_COLUMNS,
                (int)ceil(BAR_COLUMNS * (double)counts[power] / (double)most), bar);
}

json_t *spread_json(const struct spread *spread)
{
    json_t *buckets = json_array();
    for (__u32 i = 0; i < SPREAD_BUCKETS; i++)
        if (spread->buckets[i] > 0)
            json_push(&buckets,
                      json_pack("{sI sI sI}", "from", (json_int_t)spread_floor(i), "below",
                                (json_int_t)spread_floor(i + 1), "count", (json_int_t)spread->buckets[i]));
    return json_pack("{sI sI sI sI sI so}", "count", (json_int_t)spread_count(spread), "sum",
                     (json_int_t)spread->sum, "p50", (json_int_t)spread_quantile(spread, 0.5), "p99",
                     (json_int_t)spread_quantile(spread, 0.99), "max", (json_int_t)spread->max, "buckets",
                     buckets);
}
