#include "common/queues/problems.h"

#include "common/buf.h"
#include "common/queues/words.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>

static uint64_t hash_of(const char *file, int line, const char *message)
{
    return hash_more(hash_more(hash_string(file), (uint64_t)line), hash_string(message));
}

void problems_add(struct problems *problems, enum severity severity, const char *file, int line,
                  const char *format, ...)
{
    char message[sizeof(((struct error *)NULL)->text)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    problems->refusals += severity != SEVERITY_WARNING;
    uint64_t hash = hash_of(file, line, message);
    struct problem *problem = table_find(&problems->seen, hash, NULL, NULL);
    if (problem) {
        problem->severity = MAX(problem->severity, severity);
        return;
    }
    problem = ARENA_NEW(&problems->arena, struct problem);
    if (problem)
        *problem = (struct problem){.severity = severity,
                                    .file = arena_strdup(&problems->arena, file),
                                    .line = line,
                                    .message = arena_strdup(&problems->arena, message)};
    if (!problem || problems->arena.failed || table_add(&problems->seen, hash, problem) < 0) {
        problems->refusals++;
        return;
    }
    *(problems->last ? &problems->last->next : &problems->first) = problem;
    problems->last = problem;
}

void problems_add_error(struct problems *problems, enum severity severity, const char *file,
                        const struct error *err)
{
    const char *end = strstr(err->text, ": "), *digits = end;
    while (digits && digits > err->text && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    if (digits != end && digits > err->text && digits[-1] == ':') {
        char named[sizeof(err->text)];
        snprintf(named, sizeof(named), "%.*s", (int)(digits - 1 - err->text), err->text);
        problems_add(problems, severity, named, (int)MIN(strtol(digits, NULL, 10), INT_MAX), "%s", end + 2);
        return;
    }
    const char *rest = text_after(err->text, file);
    problems_add(problems, severity, file, 0, "%s", rest && text_after(rest, ": ") ? rest + 2 : err->text);
}

int problems_verdict(const struct problems *problems, struct error *err)
{
    if (problems->refusals == 0)
        return 0;
    AUTO_BUF struct buf text = {0};
    for (const struct problem *problem = problems->first; problem; problem = problem->next) {
        if (problem->severity == SEVERITY_WARNING)
            continue;
        buf_printf(&text, "%s%s", text.len ? "; " : "", problem->file);
        if (problem->line)
            buf_printf(&text, ":%d", problem->line);
        buf_printf(&text, ": %s", problem->message);
    }
    return error_set(err, -EINVAL, "%s", text.len ? buf_text(&text) : "out of memory");
}

void problems_fini(struct problems *problems)
{
    table_fini(&problems->seen);
    arena_fini(&problems->arena);
    *problems = (struct problems){0};
}
