#include "perf/load/phase.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

int parse_number(const char *what, const char *text, int64_t min, int64_t max, int64_t *number,
                 struct error *err)
{
    char *end;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || value < min || value > max)
        return error_set(err, -EINVAL, "%s is \"%s\": expected a whole number from %" PRId64 " to %" PRId64,
                         what, text, min, max);
    *number = value;
    return 0;
}

static int set_key(struct phase *phase, const char *key, const char *value, struct error *err)
{
    const struct {
        const char *key;
        int64_t *value;
        int64_t min, max;
    } numbers[] = {
        {"ms", &phase->ms, 1, DAY_MS},
        {"asks", &phase->asks_per_second, 0, 1000000},
        {"size", &phase->ask_size, 1, 1000000},
        {"local", &phase->local_percent, 0, 100},
        {"turnover", &phase->turnover_per_second, 0, 1000000},
        {"fill", &phase->containers_per_node, 1, CONTAINERS_PER_NODE_MAX},
        {"beat-every", &phase->beat_every, 1, 100},
        {"list", &phase->listing, 0, 1},
    };
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        if (strcmp(key, numbers[i].key) == 0)
            return parse_number(key, value, numbers[i].min, numbers[i].max, numbers[i].value, err);
    if (strcmp(key, "poll") == 0 && strcmp(value, "spark") != 0)
        return parse_number("poll, unless \"spark\",", value, 1, 3000, &phase->poll_ms, err);

    if (strcmp(key, "poll") == 0) {
        phase->poll_ms = POLL_AS_SPARK;
    } else if (strcmp(key, "name") == 0) {
        if (!*value || value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
            return error_set(err, -EINVAL, "name is \"%s\": expected small letters, digits, - and _", value);
        phase->name = value;
    } else if (strcmp(key, "heartbeat") == 0) {
        phase->short_heartbeats = strcmp(value, "short") == 0;
        if (!phase->short_heartbeats && strcmp(value, "stock") != 0)
            return error_set(err, -EINVAL, "heartbeat is \"%s\": expected stock or short", value);
    } else {
        return error_set(err, -EINVAL, "\"%s\" is not one of a phase's keys; see --help", key);
    }
    return 0;
}

int phase_parse(struct phase *phase, char *spec, struct error *err)
{
    *phase = (struct phase){.name = "steady", .ms = 10000, .asks_per_second = 50};
    for (char *value; (value = strsep(&spec, ","));) {
        const char *key = strsep(&value, "=");
        int rc =
            value ? set_key(phase, key, value, err) : error_set(err, -EINVAL, "\"%s\" is not KEY=VALUE", key);
        if (rc < 0)
            return rc;
    }
    return 0;
}

int app_group_parse(struct app_group *group, char *spec, const char **queues, struct error *err)
{
    static const char *const names[] = {
        [BLOCKED_BY_HOST] = "host", [BLOCKED_BY_LIMIT] = "limit", [BLOCKED_ACCEPTED] = "accepted"};
    const char *how = strsep(&spec, ":");
    const char *count = strsep(&spec, ":");
    if (!spec)
        return error_set(err, -EINVAL, "expected HOW:COUNT:QUEUE,...");
    *queues = spec;
    for (group->blocked_by = BLOCKED_BY_HOST; group->blocked_by <= BLOCKED_ACCEPTED; group->blocked_by++)
        if (strcmp(how, names[group->blocked_by]) == 0)
            return parse_number("the count", count, 0, 1000000, &group->count, err);
    return error_set(err, -EINVAL, "\"%s\" is not one of host, limit and accepted", how);
}
