#include "common/buf.h"

#include <stdarg.h>
#include <string.h>

void buf_fini(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

uint8_t *buf_extend(struct buf *buf, size_t len)
{
    if (len > SIZE_MAX / 4 - buf->len)
        buf->failed = true;
    if (buf->failed)
        return NULL;
    /* One byte is always spare, for a terminator. */
    size_t needed = buf->len + len + 1;
    if (!buf->data || needed > buf->capacity) {
        size_t capacity = MAX(needed, MAX(buf->capacity * 2, 128));
        uint8_t *data = realloc(buf->data, capacity);
        if (!data) {
            buf->failed = true;
            return NULL;
        }
        buf->data = data;
        buf->capacity = capacity;
    }
    buf->len += len;
    return buf->data + buf->len - len;
}

void buf_append(struct buf *buf, const void *bytes, size_t len)
{
    uint8_t *at = buf_extend(buf, len);
    if (at && len > 0)
        memcpy(at, bytes, len);
}

void buf_puts(struct buf *buf, const char *text)
{
    buf_append(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    uint8_t *at = buf_extend(buf, len < 0 ? SIZE_MAX : (size_t)len);
    if (!at)
        return;
    va_start(arguments, format);
    vsnprintf((char *)at, (size_t)len + 1, format, arguments);
    va_end(arguments);
}

void buf_consume(struct buf *buf, size_t len)
{
    len = MIN(len, buf->len);
    buf->len -= len;
    if (buf->len > 0)
        memmove(buf->data, buf->data + len, buf->len);
}

const char *buf_text(struct buf *buf)
{
    if (!buf->data)
        return "";
    buf->data[buf->len] = '\0';
    return (const char *)buf->data;
}

char *buf_take(struct buf *buf)
{
    uint8_t *end = buf_extend(buf, 0);
    if (!end) {
        buf_fini(buf);
        return NULL;
    }
    *end = '\0';
    char *text = (char *)buf->data;
    *buf = (struct buf){0};
    return text;
}
