/* One map task's output, in LOCAL/usercache/USER/appcache/APP/output/ATTEMPT/:
 *
 *   file.out        a segment for each reducer
 *   file.out.index  for each reducer {offset, raw length, stored length}, then the CRC-32 of those; every
 *                   number is 64 bits, big-endian
 *
 * The two may be in different local folders. The job's user wrote them and the folders, so nothing about them
 * is trusted. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "common/error.h"
#include "common/ids.h"

struct output_roots {
    const char *const *paths; /* The local folders. */
    atomic_bool *is_hung;     /* For each. One that hangs is not looked at. */
    size_t count;
};

struct output_owner {
    struct app_id app;
    char user[NAME_MAX + 1];
};

struct map_output {
    int fd; /* Of file.out. */
    uint64_t size;
    const atomic_bool *is_hung; /* Of the folder that has it. */
    uint8_t *index;
    size_t index_len;
};

struct segment {
    uint64_t offset, raw_len, stored_len;
};

/* Blocks. It follows no link beneath a root, and accepts only regular files with the owner of usercache/USER,
 * which is the account that runs the user's containers. */
int map_output_open(const struct output_roots *roots, const struct output_owner *owner, const char *attempt,
                    struct map_output *output, struct error *err);
void map_output_close(struct map_output *output);
/* Fails unless the index has that reducer, its segment lies within the file, and the disk answers. */
int map_output_segment(const struct map_output *output, int32_t reduce, struct segment *segment,
                       struct error *err);
/* Blocks. -ENODATA if the file has become too short. */
int map_output_read(const struct map_output *output, uint64_t offset, uint8_t *into, size_t len);
