/* A failure that a person will read. Functions return zero or a negative errno, and fill a caller-owned
 * `struct error`. Every function here accepts a NULL `err`. */
#pragma once

#include "common/base.h"

struct error {
    int code; /* A negative errno. */
    char text[1024];
};

void error_format(struct error *err, int code, bool add_cause, const char *format, ...) PRINTF_LIKE(4, 5);

/* Both fill `err` and yield `code`, a negative errno that is read before the other arguments. error_set takes
 * the whole sentence; error_sys appends ": " and the system's text for `code`. */
#define error_set(err, code, ...) ERROR_YIELD(err, code, false, __VA_ARGS__)
#define error_sys(err, code, ...) ERROR_YIELD(err, code, true, __VA_ARGS__)

/* Puts context and ": " in front of the text that `err` already holds. */
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* A macro, so that the compiler and the analyser can see that the result is negative. */
#define ERROR_YIELD(err, code, add_cause, ...)                                                               \
    ({                                                                                                       \
        int yielded_ = (code);                                                                               \
        error_format(err, yielded_, add_cause, __VA_ARGS__);                                                 \
        yielded_ < 0 ? yielded_ : -1;                                                                        \
    })
