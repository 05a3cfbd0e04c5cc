/* Shows histograms to people and to programs. */
#pragma once

#include "common/spread.h"
#include "tools/cli/grid.h"
#include "tools/cli/json.h"
#include "tools/cli/units.h"

uint64_t spread_count(const struct spread *spread);
/* The middle of the bucket that `fraction` (0 to 1) of the values do not exceed. Zero when empty. */
uint64_t spread_quantile(const struct spread *spread, double fraction);
void spread_merge(struct spread *sum, const struct spread *part);
/* Leaves what was added since `earlier`. The maximum of that is known only to within its bucket. */
void spread_subtract(struct spread *spread, const struct spread *earlier);

typedef struct unit_text value_text_fn(uint64_t value);
value_text_fn nanoseconds_text; /* 850 ns, 12.5 us, 1.20 s */
value_text_fn count_text;

#define SPREAD_HEADINGS ">COUNT|>MEAN|>P50|>P99|>MAX"
/* Fills the cells under SPREAD_HEADINGS. */
void spread_cells(struct grid *grid, const struct spread *spread, value_text_fn *text);
/* A bar for each power of two. */
void spread_draw(const struct spread *spread, value_text_fn *text, FILE *out);
json_t *spread_json(const struct spread *spread);
