/* Reads keys and carries on: a bad value becomes a problem, and the fallback stands in for it. */
#pragma once

#include "common/queues/detail.h"

struct reader {
    struct queue_tree *tree;
    struct problems *problems;
    bool only_warns; /* For what stock looks at no sooner than it creates a queue. */
};

/* Room for a queue's path and a label in one key. */
struct key {
    char text[QUEUE_PATH_MAX + 512];
};

struct key key_printf(const char *format, ...) PRINTF_LIKE(1, 2);

/* Adds "KEY is "VALUE": " and the reason, at the key's file and line. */
void key_complain(const struct reader *r, enum severity severity, const char *key, const char *format, ...)
    PRINTF_LIKE(4, 5);
#define key_error(r, key, ...) key_complain(r, SEVERITY_ERROR, key, __VA_ARGS__)
#define key_warn(r, key, ...) key_complain(r, SEVERITY_WARNING, key, __VA_ARGS__)

bool key_is_set(const struct reader *r, const char *key);
/* Trimmed. `fallback`, which may be NULL, if it is unset or empty. */
const char *key_text(const struct reader *r, const char *key, const char *fallback);
const char *key_untrimmed(const struct reader *r, const char *key, const char *fallback);
bool key_bool(const struct reader *r, const char *key, bool fallback);
int32_t key_int(const struct reader *r, const char *key, int32_t fallback);
int64_t key_long(const struct reader *r, const char *key, int64_t fallback);
int64_t key_millionths(const struct reader *r, const char *key, int64_t fallback);

/* A decimal number in millionths. One beyond a thousand million counts as that. */
bool parse_millionths(const char *text, int64_t *value);
bool parse_whole(const char *text, int64_t min, int64_t max, int64_t *value);

/* The position of a resource type, where "memory" is another name of memory-mb; or -1. */
int type_named(const struct queue_tree *tree, const char *name);

/* What it is to name a resource type or a size that the site files do not provide for. */
static inline enum severity severity_against_site(const struct queue_tree *tree)
{
    return tree->detail->lacks_site ? SEVERITY_WARNING : SEVERITY_ERROR;
}

/* A limit on running applications as stock reads it: the largest is none, and a negative one is zero. */
static inline int64_t running_apps_limit(int64_t written)
{
    return written == INT32_MAX ? NO_LIMIT : MAX(written, 0);
}

/* Keeps times clear of overflow. */
#define LONGEST_MS (INT64_C(1) << 50)

static inline int64_t clamp(int64_t value, int64_t min, int64_t max)
{
    return MAX(min, MIN(value, max));
}
