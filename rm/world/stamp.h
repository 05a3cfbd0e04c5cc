/* Noticing that a file has changed. */
#pragma once

#include <sys/stat.h>

#include "common/table.h"

/* Differs after the file is written, replaced, created or removed. Never zero. */
static inline uint64_t file_stamp(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return 1;
    uint64_t stamp = hash_more(status.st_ino, (uint64_t)status.st_size);
    return hash_more(hash_more(stamp, (uint64_t)status.st_ctim.tv_sec), (uint64_t)status.st_ctim.tv_nsec) | 2;
}
