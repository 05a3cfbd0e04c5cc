/* Reads one block of a TFile at a time, as a stream. The first failure sticks, and later reads give nothing.
 */
#pragma once

#include <zlib.h>

#include "io/logfile/coding.h"
#include "io/logfile/logfile.h"

struct region {
    uint64_t offset, length;
    bool is_compressed;
};

/* Starts zeroed but for `source`. */
struct block_reader {
    const struct logfile_source *source;
    struct error failure;
    struct region rest; /* What has not been fetched of the block. */
    struct cursor ready;
    z_stream zlib;
    bool has_zlib, has_inflated_all;
    uint8_t fetched[256 << 10], inflated[256 << 10];
};

void block_open(struct block_reader *self, struct region region);
void block_reader_fini(struct block_reader *self);
/* Notes that the file is damaged, unless something has failed before. */
void block_damaged(struct block_reader *self, const char *how);

bool block_has_more(struct block_reader *self);
/* At least one byte and at most `most`, valid until the next call. The block's end is damage here. */
ProtobufCBinaryData block_some(struct block_reader *self, uint64_t most);
void block_skip(struct block_reader *self, uint64_t len);
void block_append(struct block_reader *self, struct buf *out, uint64_t len);
int64_t block_number(struct block_reader *self);
