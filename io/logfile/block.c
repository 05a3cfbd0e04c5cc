#include "io/logfile/block.h"

#include <errno.h>

void block_damaged(struct block_reader *self, const char *how)
{
    if (self->failure.code == 0)
        error_format(&self->failure, -EBADMSG, false, "it is damaged: %s", how);
}

static void out_of_memory(struct block_reader *self)
{
    if (self->failure.code == 0)
        error_format(&self->failure, -ENOMEM, true, "read it");
}

void block_open(struct block_reader *self, struct region region)
{
    self->rest = region;
    self->ready = (struct cursor){0};
    self->zlib.avail_in = 0;
    self->has_inflated_all = false;
    if (region.offset > self->source->size || region.length > self->source->size - region.offset)
        block_damaged(self, "a block lies outside it");
    else if (region.is_compressed && self->has_zlib)
        inflateReset(&self->zlib);
    else if (region.is_compressed && !(self->has_zlib = inflateInit(&self->zlib) == Z_OK))
        out_of_memory(self);
}

void block_reader_fini(struct block_reader *self)
{
    if (self->has_zlib)
        inflateEnd(&self->zlib);
}

static ProtobufCBinaryData fetch(struct block_reader *self)
{
    size_t len = MIN(self->rest.length, sizeof(self->fetched));
    if (len > 0)
        self->failure.code =
            self->source->read(self->source->context, self->rest.offset, self->fetched, len, &self->failure);
    self->rest.offset += len;
    self->rest.length -= len;
    return (ProtobufCBinaryData){self->failure.code < 0 ? 0 : len, self->fetched};
}

static ProtobufCBinaryData inflate_some(struct block_reader *self)
{
    z_stream *zlib = &self->zlib;
    zlib->next_out = self->inflated;
    zlib->avail_out = sizeof(self->inflated);
    while (zlib->avail_out == sizeof(self->inflated) && !self->has_inflated_all && self->failure.code == 0) {
        if (zlib->avail_in == 0) {
            zlib->avail_in = (uInt)fetch(self).len;
            zlib->next_in = self->fetched;
        }
        int rc = inflate(zlib, Z_NO_FLUSH);
        self->has_inflated_all = rc == Z_STREAM_END;
        if (rc == Z_MEM_ERROR)
            out_of_memory(self);
        else if (rc != Z_OK && rc != Z_STREAM_END)
            block_damaged(self, zlib->msg ?: "a compressed block is cut short");
    }
    return (ProtobufCBinaryData){sizeof(self->inflated) - zlib->avail_out, self->inflated};
}

bool block_has_more(struct block_reader *self)
{
    if (self->failure.code == 0 && cursor_left(&self->ready) == 0)
        self->ready = cursor_over(self->rest.is_compressed ? inflate_some(self) : fetch(self));
    return self->failure.code == 0 && cursor_left(&self->ready) > 0;
}

ProtobufCBinaryData block_some(struct block_reader *self, uint64_t most)
{
    if (block_has_more(self))
        return cursor_bytes(&self->ready, MIN(most, cursor_left(&self->ready)));
    block_damaged(self, "a record runs past its block");
    return (ProtobufCBinaryData){0};
}

void block_skip(struct block_reader *self, uint64_t len)
{
    while (len > 0 && self->failure.code == 0)
        len -= block_some(self, len).len;
}

void block_append(struct block_reader *self, struct buf *out, uint64_t len)
{
    for (ProtobufCBinaryData some; len > 0 && (some = block_some(self, len)).len > 0; len -= some.len)
        buf_append(out, some.data, some.len);
    if (out->failed)
        out_of_memory(self);
}

int64_t block_number(struct block_reader *self)
{
    uint8_t bytes[TFILE_NUMBER_MAX_BYTES] = {0};
    for (size_t i = 0; i < number_length(bytes[0]); i++) {
        ProtobufCBinaryData one = block_some(self, 1);
        bytes[i] = one.len ? one.data[0] : 0;
    }
    struct cursor in = cursor_over((ProtobufCBinaryData){sizeof(bytes), bytes});
    int64_t value = take_number(&in);
    if (in.failed)
        block_damaged(self, "a number is malformed");
    return value;
}
