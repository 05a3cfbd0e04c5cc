/* An aggregated log file: what one node has uploaded of one application at one time, in YARN's TFile format.
 * docs/logs.md describes the format, and the index that Heddle adds to it. Every call blocks. */
#pragma once

#include "common/error.h"
#include "common/ids.h"

/* A stretch of a container's log file. YARN takes each for a whole file. */
struct log_piece {
    struct container_id container;
    const char *name;
    uint64_t identity; /* Equal for the pieces of one file, whatever it is named by then. */
    uint64_t offset, length;
};

enum log_fate {
    LOG_CONTINUES, /* The node has, or will have, more of the container's logs. */
    LOG_CLOSED,    /* This upload was the container's last. */
    LOG_LEFT_OUT,  /* The aggregation policy keeps none of them. */
};

/* ---- Writing ---- */

struct logfile_writer;

struct logfile_options {
    int (*write)(void *context, const void *bytes, size_t len, struct error *err);
    void *context;
    bool is_compressed;
    const char *owner;
    const char *view_acl, *modify_acl; /* NULL if the application gave none. */
};

/* After any failure the writer can only be freed. Each container comes once: its pieces, then its end. */
int logfile_writer_new(const struct logfile_options *options, struct logfile_writer **writer,
                       struct error *err);
/* Reads the piece from `fd`. Fails with -EAGAIN if the file has become too short. */
int logfile_add_piece(struct logfile_writer *self, const struct log_piece *piece, int fd, struct error *err);
int logfile_end_container(struct logfile_writer *self, struct container_id container, enum log_fate fate,
                          struct error *err);
int logfile_finish(struct logfile_writer *self, struct error *err);
/* Accepts NULL. */
void logfile_writer_free(struct logfile_writer *self);

/* ---- Reading ---- */

struct logfile_source {
    /* Reads exactly `len` bytes. */
    int (*read)(void *context, uint64_t offset, void *bytes, size_t len, struct error *err);
    void *context;
    uint64_t size;
    uint64_t identity; /* Of the file. That of a piece which stock YARN wrote is made from it. */
};

struct logfile_visitor {
    /* How many of the piece's first bytes are of no interest. It may be asked twice, and without a name. */
    uint64_t (*unwanted)(void *context, const struct log_piece *piece);
    /* `part` is the stretch that `bytes` holds. A negative result ends the walk. */
    int (*on_bytes)(void *context, const struct log_piece *part, const uint8_t *bytes, struct error *err);
    /* Follows a container's bytes. A file of stock YARN's has no such word. */
    void (*on_fate)(void *context, struct container_id container, enum log_fate fate);
    void *context;
};

/* Fails with -EBADMSG for a damaged file, possibly after some of its bytes, and with -ENOTSUP for one in
 * another format. Memory is bounded, whatever the file says. */
int logfile_walk(const struct logfile_source *source, const struct logfile_visitor *visitor,
                 struct error *err);
