/* The constants, numbers and strings of the TFile format.
 *
 *   file   = MAGIC, data blocks, meta blocks, directory of the meta blocks, its offset (8), version (4),
 * MAGIC block  = records, as they are or as one zlib stream record = key length, key, chunks; a chunk's
 * length comes first, and is negated unless it is the last */
#pragma once

#include "common/buf.h"
#include "proto/cursor.h"

#define TFILE_MAGIC "\xd1\x11\xd3\x68\x91\xb5\xd7\xb6\x39\xdf\x41\x40\x92\xba\xe1\x50"
#define TFILE_VERSION "\0\1\0\0"
#define TFILE_PLAIN "none"
#define TFILE_ZLIB "gz"
#define TFILE_BLOCK_LIST "data:BCFile.index"
#define TFILE_HEDDLE_INDEX "data:Heddle.pieces.1"

enum {
    TFILE_MAGIC_BYTES = 16,
    TFILE_VERSION_BYTES = 4,
    TFILE_TAIL_BYTES = 8 + TFILE_VERSION_BYTES + TFILE_MAGIC_BYTES,
    TFILE_NUMBER_MAX_BYTES = 9,
};

void put_big_endian(struct buf *out, uint64_t value, size_t len);
uint64_t take_big_endian(struct cursor *in, size_t len);

/* TFile's own variable-length integer, which is not that of Hadoop's Writables. */
void put_number(struct buf *out, int64_t value);
size_t number_length(uint8_t first_byte);
int64_t take_number(struct cursor *in);

/* Such a number, and that many bytes. */
void put_counted(struct buf *out, const void *bytes, size_t len);
ProtobufCBinaryData take_counted(struct cursor *in);

/* As Java's DataOutput.writeUTF. What is not UTF-8 becomes U+FFFD. False if the text is too long for it. */
bool put_java_text(struct buf *out, const char *text);
/* Appends the UTF-8 for what follows the length in such a string. */
void java_text_decode(struct buf *out, const uint8_t *bytes, size_t len);
