#include "io/logfile/coding.h"

#include <string.h>

#include "common/utf8.h"

/* A number's first byte, taken as signed, holds its top bits plus `bias` if they lie in [-span, span). */
static const struct form {
    int bias, span;
    size_t more_bytes;
} forms[] = {{-52, 20, 1}, {-88, 16, 2}, {-112, 8, 3}};

enum { LEAST_ALONE = -32, LENGTH_BIAS = -129, LEAST_LONG_BYTES = 4 };
enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, FIRST_PAIRED = 0x10000 };

void put_big_endian(struct buf *out, uint64_t value, size_t len)
{
    uint8_t *bytes = buf_extend(out, len);
    for (; bytes && len > 0; value >>= 8)
        bytes[--len] = (uint8_t)value;
}

uint64_t take_big_endian(struct cursor *in, size_t len)
{
    uint64_t value = 0;
    while (len-- > 0)
        value = value << 8 | cursor_byte(in);
    return value;
}

void put_number(struct buf *out, int64_t value)
{
    if (value >= LEAST_ALONE && value <= INT8_MAX) {
        put_big_endian(out, (uint64_t)value, 1);
        return;
    }
    for (const struct form *form = forms; form < forms + ARRAY_LEN(forms); form++) {
        int64_t top = value >> (8 * form->more_bytes);
        if (top >= -form->span && top < form->span) {
            put_big_endian(out, (uint64_t)(top + form->bias), 1);
            put_big_endian(out, (uint64_t)value, form->more_bytes);
            return;
        }
    }
    size_t len = LEAST_LONG_BYTES;
    while (len < sizeof(value) && value >> (8 * len - 1) != value >> 63)
        len++;
    put_big_endian(out, (uint64_t)((int64_t)len + LENGTH_BIAS), 1);
    put_big_endian(out, (uint64_t)value, len);
}

static int signed_byte(uint8_t byte)
{
    return byte > INT8_MAX ? byte - 256 : byte;
}

static const struct form *form_of(int first)
{
    for (const struct form *form = forms; form < forms + ARRAY_LEN(forms); form++)
        if (first >= form->bias - form->span)
            return form;
    return NULL;
}

size_t number_length(uint8_t first_byte)
{
    int first = signed_byte(first_byte);
    const struct form *form = form_of(first);
    return first >= LEAST_ALONE ? 1 : 1 + (form ? form->more_bytes : (size_t)(first - LENGTH_BIAS));
}

int64_t take_number(struct cursor *in)
{
    uint8_t byte = cursor_byte(in);
    int first = signed_byte(byte);
    size_t more = number_length(byte) - 1;
    const struct form *form = form_of(first);
    if (more == 0)
        return first;
    if (!form && more < LEAST_LONG_BYTES)
        return cursor_fail(in);
    int64_t top = form ? first - form->bias : signed_byte(cursor_byte(in));
    more -= !form;
    return (int64_t)((uint64_t)top << (8 * more) | take_big_endian(in, more));
}

void put_counted(struct buf *out, const void *bytes, size_t len)
{
    put_number(out, (int64_t)len);
    buf_append(out, bytes, len);
}

ProtobufCBinaryData take_counted(struct cursor *in)
{
    return cursor_bytes(in, (uint64_t)take_number(in));
}

static void put_unit(struct buf *out, uint32_t unit)
{
    put_big_endian(out, 0xe08080 | (unit >> 12) << 16 | (unit >> 6 & 0x3f) << 8 | (unit & 0x3f), 3);
}

bool put_java_text(struct buf *out, const char *text)
{
    AUTO_BUF struct buf coded = {0};
    const uint8_t *at = (const uint8_t *)text;
    for (size_t left = strlen(text), len; left > 0; at += len, left -= len) {
        uint32_t code;
        len = utf8_decode(at, left, &code);
        if (len == 0) {
            put_unit(&coded, 0xfffd);
            len = 1;
        } else if (code < FIRST_PAIRED) {
            buf_append(&coded, at, len);
        } else {
            put_unit(&coded, HIGH_SURROGATE + ((code - FIRST_PAIRED) >> 10));
            put_unit(&coded, LOW_SURROGATE + (code & 0x3ff));
        }
    }
    if (coded.len > UINT16_MAX)
        return false;
    put_big_endian(out, coded.len, 2);
    buf_append(out, buf_text(&coded), coded.len);
    out->failed |= coded.failed;
    return true;
}

/* The ten bits of the surrogate of that kind at `bytes`, or -1. */
static int surrogate_at(const uint8_t *bytes, uint32_t kind)
{
    uint32_t unit = (bytes[0] & 0xfU) << 12 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU);
    return bytes[0] == 0xed && (unit & ~0x3ffU) == kind ? (int)(unit & 0x3ff) : -1;
}

void java_text_decode(struct buf *out, const uint8_t *bytes, size_t len)
{
    for (size_t at = 0; at < len;) {
        int high = len - at >= 6 ? surrogate_at(bytes + at, HIGH_SURROGATE) : -1;
        int low = high >= 0 ? surrogate_at(bytes + at + 3, LOW_SURROGATE) : -1;
        if (low < 0) {
            buf_append(out, bytes + at++, 1);
            continue;
        }
        uint32_t code = FIRST_PAIRED + (uint32_t)(high << 10 | low);
        put_big_endian(out,
                       0xf0808080 | (code >> 18) << 24 | (code >> 12 & 0x3f) << 16 | (code >> 6 & 0x3f) << 8 |
                           (code & 0x3f),
                       4);
        at += 6;
    }
}
