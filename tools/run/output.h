/* Merges the output of many tasks into our two streams, so that no line holds bytes of two writers. */
#pragma once

#include "common/buf.h"

enum { OUTPUT_LINE_MAX = 8 << 20 }; /* A longer line is passed on in pieces, and another may come between. */

struct sink {
    int fd;
    uint64_t open_line; /* The writer whose line is unfinished, or zero. */
};

struct output {
    struct sink sinks[2];
    struct sink *out, *err; /* The same one, if both lead to the same place. */
    bool verbatim;          /* There is one task, so its bytes pass as they come. */
    uint64_t writer_count;
    int failure; /* The first negative errno. Nothing is written after it. */
};

/* One stream of one container. Zeroed at first. */
struct writer {
    uint64_t id;
    struct buf partial;
};

void output_init(struct output *output, int out_fd, int err_fd, bool verbatim);
/* Blocks while the reader is slow, unless a signal comes. */
void output_write(struct output *output, struct sink *sink, struct writer *writer, const uint8_t *bytes,
                  size_t len);
/* Passes on an unfinished last line, and frees the writer's buffer. */
void output_close(struct output *output, struct sink *sink, struct writer *writer);
/* A message of ours, on a line of its own. */
void output_notice(struct output *output, const char *format, ...) PRINTF_LIKE(2, 3);
