#define ZLIB_CONST

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "io/logfile/coding.h"
#include "io/logfile/logfile.h"

enum { BLOCK_BYTES = 256 << 10, CHUNK_BYTES = 256 << 10, YARN_VERSION = 1 };

/* The first failure sticks, and makes the steps after it do nothing. */
struct logfile_writer {
    struct logfile_options options;
    struct error failure;
    uint64_t position;
    z_stream zlib;
    bool has_zlib;

    uint64_t block_start, block_raw_bytes;
    int64_t block_records, records, blocks;
    struct buf key; /* The latest. */
    bool is_in_record;
    struct buf pieces; /* The index's entries for the open record. */
    int64_t piece_count;
    struct buf regions, last_keys, index, directory; /* Of the meta blocks, and the list of those. */

    uint8_t chunk[CHUNK_BYTES], deflated[64 << 10];
};

static int verdict(const struct logfile_writer *self, struct error *err)
{
    return self->failure.code < 0 ? error_set(err, self->failure.code, "%s", self->failure.text) : 0;
}

static bool is_usable(struct logfile_writer *self, const struct buf *buf)
{
    if (buf->failed && self->failure.code == 0)
        error_format(&self->failure, -ENOMEM, true, "build the aggregated file");
    return self->failure.code == 0;
}

static void emit(struct logfile_writer *self, const void *bytes, size_t len)
{
    if (self->failure.code == 0 && len > 0)
        self->failure.code = self->options.write(self->options.context, bytes, len, &self->failure);
    self->position += len;
}

static void compress_some(struct logfile_writer *self, const void *bytes, size_t len, int flush)
{
    self->zlib.next_in = bytes;
    self->zlib.avail_in = (uInt)len;
    do {
        self->zlib.next_out = self->deflated;
        self->zlib.avail_out = sizeof(self->deflated);
        deflate(&self->zlib, flush); /* With sound arguments it cannot fail. */
        emit(self, self->deflated, sizeof(self->deflated) - self->zlib.avail_out);
    } while (self->zlib.avail_out == 0);
}

static void block_add(struct logfile_writer *self, const void *bytes, size_t len)
{
    self->block_raw_bytes += len;
    if (self->has_zlib)
        compress_some(self, bytes, len, Z_NO_FLUSH);
    else
        emit(self, bytes, len);
}

/* Empties `buf`. */
static void block_take(struct logfile_writer *self, struct buf *buf)
{
    if (is_usable(self, buf))
        block_add(self, buf->data, buf->len);
    buf_fini(buf);
}

static void block_end(struct logfile_writer *self, struct buf *regions)
{
    if (self->has_zlib) {
        compress_some(self, NULL, 0, Z_FINISH);
        deflateReset(&self->zlib);
    }
    put_number(regions, (int64_t)self->block_start);
    put_number(regions, (int64_t)(self->position - self->block_start));
    put_number(regions, (int64_t)self->block_raw_bytes);
    self->block_start = self->position;
    self->block_raw_bytes = 0;
}

/* An entry of TFile.index is the key, and for all but the very first a count of records. */
static void note_key(struct logfile_writer *self, int64_t records)
{
    AUTO_BUF struct buf entry = {0};
    put_counted(&entry, self->key.data, self->key.len);
    if (records > 0)
        put_number(&entry, records);
    if (is_usable(self, &entry))
        put_counted(&self->last_keys, entry.data, entry.len);
}

static void data_block_end(struct logfile_writer *self)
{
    note_key(self, self->block_records);
    block_end(self, &self->regions);
    self->block_records = 0;
    self->blocks++;
}

static void record_begin(struct logfile_writer *self, const char *key)
{
    struct buf head = {0};
    self->key.len = 0;
    put_java_text(&self->key, key);
    if (is_usable(self, &self->key))
        put_counted(&head, self->key.data, self->key.len);
    block_take(self, &head);
    if (self->records == 0)
        note_key(self, 0);
    self->is_in_record = true;
}

static void record_add(struct logfile_writer *self, const void *bytes, size_t len)
{
    struct buf head = {0};
    put_number(&head, -(int64_t)len);
    block_take(self, &head);
    block_add(self, bytes, len);
}

/* Empties `value`. */
static void record_take(struct logfile_writer *self, struct buf *value)
{
    if (is_usable(self, value) && value->len > 0)
        record_add(self, value->data, value->len);
    buf_fini(value);
}

static void record_end(struct logfile_writer *self)
{
    block_add(self, "", 1); /* An empty last chunk. */
    self->is_in_record = false;
    self->records++;
    self->block_records++;
    if (self->block_raw_bytes >= BLOCK_BYTES)
        data_block_end(self);
}

static void put_record(struct logfile_writer *self, const char *key, struct buf *value)
{
    record_begin(self, key);
    record_take(self, value);
    record_end(self);
}

/* An ACL that the format cannot hold is left out, which admits nobody. */
static void put_acl(struct buf *value, const char *kind, const char *acl)
{
    size_t len = value->len;
    if (acl && !(put_java_text(value, kind) && put_java_text(value, acl)))
        value->len = len;
}

int logfile_writer_new(const struct logfile_options *options, struct logfile_writer **writer,
                       struct error *err)
{
    struct logfile_writer *self = calloc(1, sizeof(*self));
    if (!self || (options->is_compressed && deflateInit(&self->zlib, Z_DEFAULT_COMPRESSION) != Z_OK)) {
        free(self);
        return error_sys(err, -ENOMEM, "build the aggregated file");
    }
    self->options = *options;
    self->has_zlib = options->is_compressed;
    emit(self, TFILE_MAGIC, TFILE_MAGIC_BYTES);
    self->block_start = self->position;

    struct buf value = {0};
    put_big_endian(&value, YARN_VERSION, 4);
    put_record(self, "VERSION", &value);
    put_acl(&value, "VIEW_APP", options->view_acl);
    put_acl(&value, "MODIFY_APP", options->modify_acl);
    put_record(self, "APPLICATION_ACL", &value);
    put_java_text(&value, options->owner);
    put_record(self, "APPLICATION_OWNER", &value);
    int rc = verdict(self, err);
    if (rc < 0)
        logfile_writer_free(self);
    else
        *writer = self;
    return rc;
}

int logfile_add_piece(struct logfile_writer *self, const struct log_piece *piece, int fd, struct error *err)
{
    if (!self->is_in_record)
        record_begin(self, container_id_text(piece->container).text);
    char digits[24];
    snprintf(digits, sizeof(digits), "%" PRIu64, piece->length);
    struct buf head = {0};
    put_java_text(&head, piece->name);
    put_java_text(&head, digits);
    record_take(self, &head);
    for (uint64_t done = 0; done < piece->length && self->failure.code == 0;) {
        ssize_t len =
            pread(fd, self->chunk, MIN(piece->length - done, CHUNK_BYTES), (off_t)(piece->offset + done));
        if (len < 0)
            return error_sys(err, -errno, "read the log %s", piece->name);
        if (len == 0)
            return error_set(err, -EAGAIN, "the log %s was truncated while it was read", piece->name);
        record_add(self, self->chunk, (size_t)len);
        done += (uint64_t)len;
    }
    put_number(&self->pieces, (int64_t)piece->identity);
    put_number(&self->pieces, (int64_t)piece->offset);
    put_number(&self->pieces, (int64_t)piece->length);
    self->piece_count++;
    return verdict(self, err);
}

int logfile_end_container(struct logfile_writer *self, struct container_id container, enum log_fate fate,
                          struct error *err)
{
    struct id_text id = container_id_text(container);
    put_counted(&self->index, id.text, strlen(id.text));
    put_number(&self->index, fate);
    put_number(&self->index, self->blocks);
    put_number(&self->index, self->piece_count);
    if (is_usable(self, &self->pieces) && self->piece_count > 0)
        buf_append(&self->index, self->pieces.data, self->pieces.len);
    self->pieces.len = 0;
    self->piece_count = 0;
    if (self->is_in_record)
        record_end(self);
    return verdict(self, err);
}

static void meta_block_end(struct logfile_writer *self, const char *name, const char *compression)
{
    put_counted(&self->directory, name, strlen(name));
    put_counted(&self->directory, compression, strlen(compression));
    block_end(self, &self->directory);
}

int logfile_finish(struct logfile_writer *self, struct error *err)
{
    const char *compression = self->has_zlib ? TFILE_ZLIB : TFILE_PLAIN;
    struct buf part = {0};
    if (self->block_records > 0)
        data_block_end(self);
    put_number(&self->directory, 4);

    buf_append(&part, TFILE_VERSION, TFILE_VERSION_BYTES);
    put_number(&part, self->records);
    put_number(&part, 0); /* The name of the comparator is empty, since the keys are not sorted. */
    block_take(self, &part);
    meta_block_end(self, "data:TFile.meta", compression);

    block_take(self, &self->last_keys);
    meta_block_end(self, "data:TFile.index", compression);

    block_take(self, &self->index);
    meta_block_end(self, TFILE_HEDDLE_INDEX, compression);

    put_counted(&part, compression, strlen(compression));
    put_number(&part, self->blocks);
    block_take(self, &part);
    block_take(self, &self->regions);
    meta_block_end(self, TFILE_BLOCK_LIST, compression);

    put_big_endian(&self->directory, self->position, 8);
    buf_append(&self->directory, TFILE_VERSION TFILE_MAGIC, TFILE_VERSION_BYTES + TFILE_MAGIC_BYTES);
    if (is_usable(self, &self->directory))
        emit(self, self->directory.data, self->directory.len);
    return verdict(self, err);
}

void logfile_writer_free(struct logfile_writer *self)
{
    if (!self)
        return;
    if (self->has_zlib)
        deflateEnd(&self->zlib);
    struct buf *bufs[] = {&self->key,       &self->pieces, &self->regions,
                          &self->last_keys, &self->index,  &self->directory};
    for (size_t i = 0; i < ARRAY_LEN(bufs); i++)
        buf_fini(bufs[i]);
    free(self);
}
