#include "common/error.h"

#include <stdarg.h>
#include <string.h>

/* Appends ": " and `tail`, as far as they fit. */
static void append_clause(struct error *err, const char *tail)
{
    size_t used = strlen(err->text);
    size_t room = sizeof(err->text) - used;
    if (room > 3)
        snprintf(err->text + used, room, ": %.*s", (int)(room - 3), tail);
}

void error_format(struct error *err, int code, bool add_cause, const char *format, ...)
{
    if (!err)
        return;
    /* Formatted aside, because an argument may be err->text. */
    struct error fresh = {.code = code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
    va_end(arguments);
    if (add_cause) {
        char cause[128];
        append_clause(&fresh, strerror_r(-code, cause, sizeof(cause)));
    }
    *err = fresh;
}

void error_prefix(struct error *err, const char *format, ...)
{
    if (!err)
        return;
    struct error fresh = {.code = err->code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
    va_end(arguments);
    append_clause(&fresh, err->text);
    *err = fresh;
}
