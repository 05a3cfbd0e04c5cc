/* A growing byte string. A zeroed `struct buf` is empty. Running out of memory is sticky: appends then do
 * nothing, so the caller checks `failed` once, at the end. */
#pragma once

#include "common/base.h"

struct buf {
    uint8_t *data;
    size_t len, capacity;
    bool failed;
};

#define AUTO_BUF __attribute__((cleanup(buf_fini)))

/* Frees the bytes and leaves the buffer empty. */
void buf_fini(struct buf *buf);
/* Adds `len` unset bytes and returns where they start, or NULL. */
uint8_t *buf_extend(struct buf *buf, size_t len);
void buf_append(struct buf *buf, const void *bytes, size_t len);
void buf_puts(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
/* Removes the first `len` bytes. */
void buf_consume(struct buf *buf, size_t len);
/* The content as a C string, valid until the next change. Never NULL. */
const char *buf_text(struct buf *buf);
/* Hands the content over as a C string to free, or NULL after a failure, and leaves the buffer empty. */
char *buf_take(struct buf *buf);
