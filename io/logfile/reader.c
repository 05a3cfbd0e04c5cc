#include <errno.h>
#include <string.h>

#include "common/table.h"
#include "io/logfile/block.h"

enum { KEY_MAX_BYTES = 64 << 10, META_MAX_BYTES = 64 << 20 };

struct walk {
    struct block_reader in;
    const struct logfile_visitor *visitor;
    struct buf block_list, index_bytes, text, name;
    bool is_indexed;
    struct cursor index; /* At the next container. */
    uint64_t chunk_left; /* Of the record's value. */
    bool is_last_chunk;
    uint64_t piece_count;
};

/* A container in Heddle's index. */
struct entry {
    struct container_id container;
    enum log_fate fate;
    int64_t block, piece_count;
    struct cursor pieces;
};

static bool is_sound(const struct walk *self)
{
    return self->in.failure.code == 0;
}

static struct cursor cursor_over_buf(const struct buf *buf)
{
    return cursor_over((ProtobufCBinaryData){buf->len, buf->data});
}

static bool is_text(ProtobufCBinaryData bytes, const char *text)
{
    return bytes.len == strlen(text) && memcmp(bytes.data, text, bytes.len) == 0;
}

/* ---- The meta blocks ---- */

static bool take_compression(struct walk *self, struct cursor *in)
{
    ProtobufCBinaryData name = take_counted(in);
    if (is_text(name, "lzo") && is_sound(self))
        error_format(&self->in.failure, -ENOTSUP, false, "it is compressed with lzo, which Heddle lacks");
    else if (!is_text(name, TFILE_PLAIN) && !is_text(name, TFILE_ZLIB))
        block_damaged(&self->in, "it names no known compression");
    return is_text(name, TFILE_ZLIB);
}

static struct region take_region(struct walk *self, struct cursor *in, bool is_compressed)
{
    struct region region = {.offset = (uint64_t)take_number(in), .is_compressed = is_compressed};
    region.length = (uint64_t)take_number(in);
    take_number(in); /* The size before compression, which stock YARN gets wrong beyond 2 GB. */
    if (in->failed)
        block_damaged(&self->in, "a list of blocks is cut short");
    return region;
}

static void load(struct walk *self, struct region region, struct buf *out)
{
    block_open(&self->in, region);
    while (block_has_more(&self->in)) {
        block_append(&self->in, out, cursor_left(&self->in.ready));
        if (out->len > META_MAX_BYTES)
            block_damaged(&self->in, "an index is absurdly large");
    }
}

static void load_directory(struct walk *self, struct buf *directory)
{
    uint64_t size = self->in.source->size, tail_at = size - MIN(size, TFILE_TAIL_BYTES);
    AUTO_BUF struct buf tail = {0};
    load(self, (struct region){.offset = tail_at, .length = size - tail_at}, &tail);
    struct cursor in = cursor_over_buf(&tail);
    uint64_t offset = take_big_endian(&in, 8), major_version = take_big_endian(&in, 4) >> 16;
    ProtobufCBinaryData magic = cursor_bytes(&in, TFILE_MAGIC_BYTES);
    if (is_sound(self) && (!is_text(magic, TFILE_MAGIC) || major_version != 1))
        error_format(&self->in.failure, -ENOTSUP, false, "it is cut short, or not in the TFile format");
    load(self, (struct region){.offset = offset, .length = tail_at - offset}, directory);
}

static void load_meta_blocks(struct walk *self)
{
    AUTO_BUF struct buf directory = {0};
    load_directory(self, &directory);
    struct cursor in = cursor_over_buf(&directory);
    for (int64_t left = take_number(&in); left > 0 && is_sound(self); left--) {
        ProtobufCBinaryData name = take_counted(&in);
        struct region region = take_region(self, &in, take_compression(self, &in));
        if (is_text(name, TFILE_BLOCK_LIST) && self->block_list.len == 0)
            load(self, region, &self->block_list);
        if (is_text(name, TFILE_HEDDLE_INDEX) && !self->is_indexed) {
            load(self, region, &self->index_bytes);
            self->is_indexed = true;
        }
    }
    self->index = cursor_over_buf(&self->index_bytes);
}

static void take_piece(struct cursor *in, struct log_piece *piece)
{
    piece->identity = (uint64_t)take_number(in);
    piece->offset = (uint64_t)take_number(in);
    piece->length = (uint64_t)take_number(in);
    if (piece->offset > INT64_MAX || piece->length > INT64_MAX)
        cursor_fail(in);
}

/* False at the end, and at an entry of a later block. */
static bool take_entry(struct walk *self, struct cursor *index, int64_t block, struct entry *entry)
{
    if (cursor_left(index) == 0 || !is_sound(self))
        return false;
    struct cursor in = *index;
    struct id_text id = {0};
    ProtobufCBinaryData text = take_counted(&in);
    memcpy(id.text, text.data, MIN(text.len, sizeof(id.text) - 1));
    int64_t fate = take_number(&in);
    entry->fate = fate == LOG_CLOSED ? LOG_CLOSED : fate == LOG_LEFT_OUT ? LOG_LEFT_OUT : LOG_CONTINUES;
    entry->block = take_number(&in);
    entry->piece_count = take_number(&in);
    entry->pieces = in;
    for (int64_t i = 0; i < entry->piece_count && !in.failed; i++)
        take_piece(&in, &(struct log_piece){0});
    entry->pieces.end = in.at;
    if (in.failed || container_id_parse(id.text, &entry->container) < 0)
        block_damaged(&self->in, "its index is malformed");
    if (!is_sound(self) || entry->block > block)
        return false;
    *index = in;
    return true;
}

/* ---- Records ---- */

static bool value_has_more(struct walk *self)
{
    while (self->chunk_left == 0 && !self->is_last_chunk && is_sound(self)) {
        int64_t len = block_number(&self->in);
        self->is_last_chunk = len >= 0;
        self->chunk_left = len < 0 ? 0 - (uint64_t)len : (uint64_t)len;
    }
    return self->chunk_left > 0 && is_sound(self);
}

static ProtobufCBinaryData value_some(struct walk *self, uint64_t most)
{
    if (!value_has_more(self)) {
        block_damaged(&self->in, "a log is shorter than it says");
        return (ProtobufCBinaryData){0};
    }
    ProtobufCBinaryData some = block_some(&self->in, MIN(most, self->chunk_left));
    self->chunk_left -= some.len;
    return some;
}

static void value_skip_rest(struct walk *self)
{
    while (value_has_more(self))
        value_some(self, UINT64_MAX);
}

static struct cursor value_bytes(struct walk *self, uint64_t len)
{
    self->text.len = 0;
    for (ProtobufCBinaryData some; len > 0 && (some = value_some(self, len)).len > 0; len -= some.len)
        buf_append(&self->text, some.data, some.len);
    return cursor_over_buf(&self->text);
}

/* Leaves it in self->text. */
static void value_text(struct walk *self)
{
    struct cursor len = value_bytes(self, 2);
    value_bytes(self, take_big_endian(&len, 2));
}

/* Starts the next record. False if that is not a container's, but about the application. */
static bool record_open(struct walk *self, struct container_id *container)
{
    uint64_t len = (uint64_t)block_number(&self->in);
    self->text.len = self->chunk_left = 0;
    self->is_last_chunk = false;
    if (len < 2 || len > KEY_MAX_BYTES) {
        block_damaged(&self->in, "a key has an impossible length");
        return false;
    }
    block_skip(&self->in, 2);
    block_append(&self->in, &self->text, len - 2);
    return is_sound(self) && container_id_parse(buf_text(&self->text), container) == 0;
}

/* `listed` has the container's remaining pieces in the index, and is NULL without one. */
static void read_piece(struct walk *self, struct container_id container, struct cursor *listed)
{
    const struct logfile_visitor *visitor = self->visitor;
    value_text(self);
    self->name.len = 0;
    java_text_decode(&self->name, self->text.data, self->text.len);
    value_text(self);
    char *end;
    uint64_t length = strtoull(buf_text(&self->text), &end, 10);
    struct log_piece piece = {container, buf_text(&self->name),
                              hash_more(self->in.source->identity, self->piece_count++), 0, length};
    if (listed)
        take_piece(listed, &piece);
    if ((self->text.failed || self->name.failed) && is_sound(self))
        error_format(&self->in.failure, -ENOMEM, true, "read it");
    if (self->text.len == 0 || *end || length != piece.length || (listed && listed->failed))
        block_damaged(&self->in, "a log has an impossible length");
    uint64_t unwanted = is_sound(self) ? visitor->unwanted(visitor->context, &piece) : 0;
    for (uint64_t done = 0; done < length && is_sound(self); done += piece.length) {
        ProtobufCBinaryData some =
            value_some(self, (done < unwanted ? MIN(unwanted, length) : length) - done);
        piece.length = some.len;
        if (done >= unwanted && some.len > 0)
            self->in.failure.code = visitor->on_bytes(visitor->context, &piece, some.data, &self->in.failure);
        piece.offset += some.len;
    }
}

static void read_unindexed_block(struct walk *self)
{
    while (block_has_more(&self->in)) {
        struct container_id container = {0};
        bool is_container = record_open(self, &container);
        while (is_container && value_has_more(self))
            read_piece(self, container, NULL);
        value_skip_rest(self);
    }
}

static bool is_wanted(const struct walk *self, struct entry entry)
{
    struct log_piece piece = {.container = entry.container};
    while (cursor_left(&entry.pieces) > 0) {
        take_piece(&entry.pieces, &piece);
        if (self->visitor->unwanted(self->visitor->context, &piece) < piece.length)
            return true;
    }
    return false;
}

static void read_entry(struct walk *self, struct entry *entry)
{
    struct container_id found = {0};
    while (is_sound(self) && !(record_open(self, &found) && container_id_equal(found, entry->container)))
        value_skip_rest(self);
    while (cursor_left(&entry->pieces) > 0 && is_sound(self))
        read_piece(self, entry->container, &entry->pieces);
    value_skip_rest(self);
    block_has_more(&self->in); /* At the block's end this verifies its checksum. */
}

/* The block is fetched only as far as the last record that is wanted. */
static void read_indexed_block(struct walk *self, int64_t block)
{
    for (struct entry entry = {0}; take_entry(self, &self->index, block, &entry);) {
        if (is_wanted(self, entry))
            read_entry(self, &entry);
        if (is_sound(self))
            self->visitor->on_fate(self->visitor->context, entry.container, entry.fate);
    }
}

static void read_blocks(struct walk *self)
{
    struct cursor in = cursor_over_buf(&self->block_list);
    bool is_compressed = take_compression(self, &in);
    int64_t count = take_number(&in);
    uint64_t end = 0;
    for (int64_t block = 0; block < count && is_sound(self); block++) {
        struct region region = take_region(self, &in, is_compressed);
        if (region.offset < end)
            block_damaged(&self->in, "its blocks overlap");
        end = region.offset + region.length;
        block_open(&self->in, region);
        if (self->is_indexed)
            read_indexed_block(self, block + 1 < count ? block : INT64_MAX);
        else
            read_unindexed_block(self);
    }
    if (count <= 0)
        block_damaged(&self->in, "it has no blocks");
}

int logfile_walk(const struct logfile_source *source, const struct logfile_visitor *visitor,
                 struct error *err)
{
    AUTO_FREE struct walk *self = calloc(1, sizeof(*self));
    if (!self)
        return error_sys(err, -ENOMEM, "read it");
    self->in.source = source;
    self->visitor = visitor;
    load_meta_blocks(self);
    read_blocks(self);
    block_reader_fini(&self->in);
    buf_fini(&self->block_list);
    buf_fini(&self->index_bytes);
    buf_fini(&self->text);
    buf_fini(&self->name);
    return is_sound(self) ? 0 : error_set(err, self->in.failure.code, "%s", self->in.failure.text);
}
