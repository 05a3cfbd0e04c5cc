/* Numbers, sizes and durations, as people type and read them. */
#pragma once

#include "common/base.h"

/* Decimal digits only. Zero or -EINVAL. */
int number_parse(const char *text, int64_t min, int64_t max, int64_t *value);
/* "512m", "1.5G", "2GiB", or a bare number of megabytes, rounded up. Units are powers of 1024, as in YARN.
 * Zero or -EINVAL. */
int memory_parse(const char *text, int64_t *memory_mb);

struct unit_text {
    char text[32];
};

struct unit_text bytes_text(uint64_t bytes);    /* 1.5 GiB */
struct unit_text megabytes_text(int64_t count); /* The same, from MiB. */
struct unit_text duration_text(int64_t ms);     /* 0.25s, 3m05s, 2d04h */
