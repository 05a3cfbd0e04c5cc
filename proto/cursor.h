/* Reads untrusted bytes in place. Failure is sticky: the cursor moves to the end and every later read gives
 * zero or nothing, so the caller checks `failed` once. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base.h"

enum { VARINT_MAX_BYTES = 10 };

struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct cursor cursor_over(ProtobufCBinaryData bytes)
{
    return (struct cursor){bytes.data, bytes.len ? bytes.data + bytes.len : bytes.data, false};
}

static inline size_t cursor_left(const struct cursor *in)
{
    return (size_t)(in->end - in->at);
}

static inline uint8_t cursor_fail(struct cursor *in)
{
    in->at = in->end;
    in->failed = true;
    return 0;
}

static inline uint8_t cursor_byte(struct cursor *in)
{
    return in->at < in->end ? *in->at++ : cursor_fail(in);
}

/* The result points into the input. */
static inline ProtobufCBinaryData cursor_bytes(struct cursor *in, uint64_t len)
{
    if (len > cursor_left(in))
        len = cursor_fail(in);
    ProtobufCBinaryData bytes = {len, (uint8_t *)in->at};
    if (len > 0)
        in->at += len;
    return bytes;
}

/* A protobuf varint. */
static inline uint64_t cursor_varint(struct cursor *in)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 7 * VARINT_MAX_BYTES && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    return cursor_fail(in);
}

/* A varint length and that many bytes. */
static inline ProtobufCBinaryData cursor_delimited(struct cursor *in)
{
    return cursor_bytes(in, cursor_varint(in));
}

struct cursor_field {
    uint32_t number;
    ProtobufCWireType type;
    uint64_t value;            /* Of a varint; else zero. */
    ProtobufCBinaryData bytes; /* Of the other types; else empty. */
};

/* Reads the next field of a protobuf message. False at the end, and on failure. */
static inline bool cursor_next_field(struct cursor *in, struct cursor_field *field)
{
    if (in->at == in->end)
        return false;
    uint64_t tag = cursor_varint(in);
    *field = (struct cursor_field){.number = (uint32_t)(tag >> 3), .type = (ProtobufCWireType)(tag & 7)};
    if (field->type == PROTOBUF_C_WIRE_TYPE_VARINT)
        field->value = cursor_varint(in);
    else if (field->type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        field->bytes = cursor_delimited(in);
    else if (field->type == PROTOBUF_C_WIRE_TYPE_32BIT || field->type == PROTOBUF_C_WIRE_TYPE_64BIT)
        field->bytes = cursor_bytes(in, field->type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8);
    else
        cursor_fail(in);
    if (field->number == 0 || tag > UINT32_MAX)
        cursor_fail(in);
    return !in->failed;
}

/* Writes a protobuf varint, of at most VARINT_MAX_BYTES, and returns its end. */
static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}
