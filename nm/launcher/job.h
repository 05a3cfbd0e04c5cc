/* How the daemon tells a child of the launcher what to do, and hears how it went, without the launcher
 * reading either: through a memory file that holds a job_outcome and then a plan.
 *
 * A plan is a run of numbers and strings whose meaning is the job's own. It is read only after the child has
 * given up its privileges. */
#pragma once

#include "common/arena.h"
#include "common/buf.h"
#include "common/error.h"
#include "nm/localize/progress.h"
#include "proto/cursor.h"

enum { JOB_TEXT_BYTES = 10000 };

/* All zero until the child writes it. */
struct job_outcome {
    int32_t code;        /* Zero or a negative errno. */
    int32_t ended_alone; /* A container's leader exited before anybody asked it to stop. */
    uint64_t bytes;      /* The size of what was fetched. */
    struct fetch_progress progress;
    char text[JOB_TEXT_BYTES];
};

void plan_put_number(struct buf *plan, uint64_t number);
void plan_put_bytes(struct buf *plan, const void *bytes, size_t len);
void plan_put_text(struct buf *plan, const char *text);
/* Numbers are read with cursor_varint and bytes with cursor_delimited. This gives "" after a failure. */
const char *plan_text(struct cursor *plan);

/* The daemon's side. job_file_new returns the descriptor. */
int job_file_new(const struct buf *plan);
void job_read_outcome(int job_fd, struct job_outcome *outcome);

/* The child's side. Taking the plan frees its room in the file. */
int job_take_plan(int job_fd, struct arena *arena, struct cursor *plan, struct error *err);
void job_write_outcome(int job_fd, const struct job_outcome *outcome);
/* Writes the failure as the outcome, and exits. */
_Noreturn void job_fail(int job_fd, const struct error *err);
