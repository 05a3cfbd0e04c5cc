/* Everything that is wrong with a set of files, so that an operator can mend it all in one go. A zeroed
 * `struct problems` is empty. */
#pragma once

#include "common/arena.h"
#include "common/error.h"
#include "common/table.h"

enum severity {
    SEVERITY_WARNING, /* Heddle runs, but perhaps not as the operator expects. */
    SEVERITY_REFUSED, /* Stock YARN would carry on, and Heddle does not. */
    SEVERITY_ERROR,   /* Both refuse it. */
};

struct problem {
    struct problem *next;
    enum severity severity;
    const char *file; /* Or what stands for one, such as "--set". */
    int line;         /* Zero for the file as a whole. */
    const char *message;
};

struct problems {
    struct arena arena;
    struct problem *first, *last;
    struct table seen;
    size_t refusals; /* Not zero if any is beyond SEVERITY_WARNING, or was lost for lack of memory. */
};

#define AUTO_PROBLEMS __attribute__((cleanup(problems_fini)))

/* Copies the strings. A problem that is listed already is not added again. */
void problems_add(struct problems *problems, enum severity severity, const char *file, int line,
                  const char *format, ...) PRINTF_LIKE(5, 6);
/* Takes the file and line from the front of the text if it starts with "FILE:LINE: ", and else uses `file`.
 */
void problems_add_error(struct problems *problems, enum severity severity, const char *file,
                        const struct error *err);
/* Zero if there are only warnings. Otherwise -EINVAL, with "FILE:LINE: MESSAGE" for as many as fit. */
int problems_verdict(const struct problems *problems, struct error *err);
void problems_fini(struct problems *problems);
