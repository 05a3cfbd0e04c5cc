#include "common/resource.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

const struct resource_types resource_types_basic = {2, {{"memory-mb", "Mi"}, {"vcores", ""}}};

int resource_types_find(const struct resource_types *types, const char *name)
{
    for (int i = 0; i < types->count; i++)
        if (strcmp(types->type[i].name, name) == 0)
            return i;
    return -1;
}

/* The size of a unit in picos, or zero. */
static __int128 unit_size(const char *units)
{
    static const char *const decimal[] = {"p", "n", "u", "m", "", "k", "M", "G", "T", "P"};
    static const char *const binary[] = {"Ki", "Mi", "Gi", "Ti", "Pi"};
    __int128 size = 1;
    for (size_t i = 0; i < ARRAY_LEN(decimal); i++, size *= 1000)
        if (strcmp(units, decimal[i]) == 0)
            return size;
    for (size_t i = 0; i < ARRAY_LEN(binary); i++)
        if (strcmp(units, binary[i]) == 0)
            return (__int128)INT64_C(1000000000000) << (10 * (i + 1));
    return 0;
}

int resource_convert(int64_t amount, const char *from_units, const char *to_units, int64_t *converted)
{
    __int128 from = unit_size(from_units), to = unit_size(to_units), picos;
    if (from == 0 || to == 0)
        return -EINVAL;
    if (__builtin_mul_overflow(from, (__int128)amount, &picos) || picos / to > INT64_MAX ||
        picos / to < INT64_MIN)
        return -ERANGE;
    *converted = (int64_t)(picos / to);
    return 0;
}

struct resource_text resource_text(const struct resource_types *types, const struct resource *resource)
{
    struct resource_text out;
    char *at = out.text;
    const char *end = out.text + sizeof(out.text);
    at += snprintf(at, (size_t)(end - at), "<memory:%" PRId64 ", vCores:%" PRId64,
                   resource->amount[RESOURCE_MEMORY], resource->amount[RESOURCE_VCORES]);
    for (int i = RESOURCE_FIRST_EXTRA; i < types->count; i++)
        if (resource->amount[i] != 0)
            at += snprintf(at, (size_t)(end - at), ", %s:%" PRId64 "%s", types->type[i].name,
                           resource->amount[i], types->type[i].units);
    snprintf(at, (size_t)(end - at), ">");
    return out;
}
