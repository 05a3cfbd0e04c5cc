#include "tools/cli/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "common/resource.h"

#define DIGITS "0123456789"

int number_parse(const char *text, int64_t min, int64_t max, int64_t *value)
{
    if (!*text || text[strspn(text, DIGITS)])
        return -EINVAL;
    errno = 0;
    int64_t number = strtoll(text, NULL, 10);
    if (errno || number < min || number > max)
        return -EINVAL;
    *value = number;
    return 0;
}

int memory_parse(const char *text, int64_t *memory_mb)
{
    static const char letters[] = "kmgt";
    const char *unit = text + strspn(text, DIGITS);
    if (unit == text)
        return -EINVAL;
    if (*unit == '.' && isdigit((unsigned char)unit[1]))
        unit += 1 + strspn(unit + 1, DIGITS);

    const char *letter = strchr(letters, *unit ? tolower((unsigned char)*unit++) : 'm');
    if (*unit == 'i' || *unit == 'I')
        unit++;
    if (!letter || (*unit && strcasecmp(unit, "b") != 0))
        return -EINVAL;
    double size = ceil(ldexp(strtod(text, NULL), 10 * (int)(letter - letters - 1)));
    if (size < 1 || size > (double)RESOURCE_AMOUNT_MAX)
        return -EINVAL;
    *memory_mb = (int64_t)size;
    return 0;
}

static struct unit_text size_text(double size, size_t unit)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    for (; size >= 1023.95 && unit + 1 < ARRAY_LEN(units); unit++)
        size /= 1024;
    struct unit_text out = {"0"};
    if (size != 0)
        snprintf(out.text, sizeof(out.text), "%.*f %s", size != floor(size), size, units[unit]);
    return out;
}

struct unit_text bytes_text(uint64_t bytes)
{
    return size_text((double)bytes, 0);
}

struct unit_text megabytes_text(int64_t count)
{
    return size_text((double)count, 2);
}

struct unit_text duration_text(int64_t ms)
{
    struct unit_text out;
    int64_t seconds = ms / 1000, minutes = seconds / 60, hours = minutes / 60;
    if (minutes < 1)
        snprintf(out.text, sizeof(out.text), "%.2fs", (double)MAX(ms, 0) / 1000);
    else if (hours < 1)
        snprintf(out.text, sizeof(out.text), "%dm%02ds", (int)minutes, (int)(seconds % 60));
    else if (hours < 24)
        snprintf(out.text, sizeof(out.text), "%dh%02dm", (int)hours, (int)(minutes % 60));
    else
        snprintf(out.text, sizeof(out.text), "%" PRId64 "d%02dh", hours / 24, (int)(hours % 24));
    return out;
}
