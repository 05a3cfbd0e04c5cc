#include "nm/shuffle/output.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "nm/disk/files.h"
#include "nm/disk/layout.h"

#define DATA_NAME "file.out"
#define INDEX_NAME "file.out.index"

enum { RECORD_BYTES = 24, CHECKSUM_BYTES = 8, MAX_REDUCERS = 1 << 20 };

/* O_PATH, because the folders may allow nothing but a search. Takes `fd`, which may be a negative errno. */
static int descend(int fd, const char *name)
{
    AUTO_CLOSE int parent_fd = fd;
    if (parent_fd < 0)
        return parent_fd;
    fd = openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int open_attempt_folder(const char *root, const struct output_owner *owner, const char *attempt,
                               struct stat *user_folder)
{
    int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    fd = descend(descend(fd < 0 ? -errno : fd, LAYOUT_USERCACHE), owner->user);
    if (fd >= 0 && fstat(fd, user_folder) < 0) {
        close(fd);
        return -EIO;
    }
    fd = descend(descend(fd, "appcache"), app_id_text(owner->app).text);
    return descend(descend(fd, "output"), attempt);
}

/* The owner is checked because a hard link can bring in any file that the daemon may read. */
static int open_in(const char *root, const struct output_owner *owner, const char *attempt, const char *name,
                   uint64_t *size, struct error *err)
{
    struct stat user_folder = {0}, file;
    AUTO_CLOSE int folder_fd = open_attempt_folder(root, owner, attempt, &user_folder);
    int fd = folder_fd < 0 ? folder_fd : file_open_regular(folder_fd, name, size);
    if (fd == -ENOENT)
        return fd;
    if (fd == -ELOOP || fd == -ENOTDIR || fd == -EINVAL)
        return error_set(err, fd, "%s in %s is not a regular file, or a link leads to it", name, root);
    if (fd < 0)
        return error_sys(err, fd, "open %s in %s", name, root);
    if (fstat(fd, &file) == 0 && file.st_uid == user_folder.st_uid)
        return fd;
    close(fd);
    return error_set(err, -EPERM, "%s in %s does not belong to uid %u, which runs the job", name, root,
                     user_folder.st_uid);
}

/* Sets all of `file` but its index. */
static int find(const struct output_roots *roots, const struct output_owner *owner, const char *attempt,
                const char *name, struct map_output *file, struct error *err)
{
    int rc = -ENOENT;
    for (size_t i = 0; i < roots->count; i++) {
        file->is_hung = &roots->is_hung[i];
        if (atomic_load(file->is_hung))
            continue;
        if ((file->fd = open_in(roots->paths[i], owner, attempt, name, &file->size, err)) >= 0)
            return 0;
        if (file->fd != -ENOENT)
            rc = file->fd;
    }
    return rc == -ENOENT ? error_set(err, rc, "no working local folder has its %s", name) : rc;
}

static int read_exactly(int fd, uint64_t offset, uint8_t *into, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t got = pread(fd, into + done, len - done, (off_t)(offset + done));
        if (got <= 0)
            return got < 0 ? -errno : -ENODATA;
        done += (size_t)got;
    }
    return 0;
}

static uint64_t number_at(const uint8_t *bytes)
{
    uint64_t number;
    memcpy(&number, bytes, sizeof(number));
    return be64toh(number);
}

static int read_index(int fd, uint64_t size, struct map_output *output, struct error *err)
{
    if (size % RECORD_BYTES != CHECKSUM_BYTES || size / RECORD_BYTES > MAX_REDUCERS)
        return error_set(err, -EBADMSG,
                         INDEX_NAME " has %" PRIu64 " bytes, which fits no index of up to %d reducers", size,
                         MAX_REDUCERS);
    output->index_len = size - CHECKSUM_BYTES;
    output->index = malloc(size);
    int rc = output->index ? read_exactly(fd, 0, output->index, size) : -ENOMEM;
    if (rc < 0)
        return error_sys(err, rc, "read " INDEX_NAME);
    if (crc32_z(0, output->index, output->index_len) != number_at(output->index + output->index_len))
        return error_set(err, -EBADMSG, INDEX_NAME " has a wrong checksum");
    return 0;
}

int map_output_open(const struct output_roots *roots, const struct output_owner *owner, const char *attempt,
                    struct map_output *output, struct error *err)
{
    struct map_output made = {.fd = -1}, index = {.fd = -1};
    int rc =
        find(roots, owner, attempt, INDEX_NAME, &index, err) ?: read_index(index.fd, index.size, &made, err);
    cleanup_close(&index.fd);
    if (rc == 0)
        rc = find(roots, owner, attempt, DATA_NAME, &made, err);
    if (rc < 0)
        map_output_close(&made);
    else
        *output = made;
    return rc;
}

void map_output_close(struct map_output *output)
{
    cleanup_close(&output->fd);
    free(output->index);
}

int map_output_segment(const struct map_output *output, int32_t reduce, struct segment *segment,
                       struct error *err)
{
    if (atomic_load(output->is_hung))
        return error_set(err, -EAGAIN, "its disk does not answer");
    size_t count = output->index_len / RECORD_BYTES;
    if ((size_t)reduce >= count)
        return error_set(err, -ERANGE, "it has %zu segments, so none for reducer %d", count, reduce);
    const uint8_t *record = output->index + (size_t)reduce * RECORD_BYTES;
    struct segment read = {number_at(record), number_at(record + 8), number_at(record + 16)};
    if (read.offset > output->size || read.stored_len > output->size - read.offset ||
        read.raw_len > INT64_MAX)
        return error_set(err, -EBADMSG,
                         "the segment of reducer %d lies outside the %" PRIu64 " bytes of " DATA_NAME, reduce,
                         output->size);
    *segment = read;
    return 0;
}

int map_output_read(const struct map_output *output, uint64_t offset, uint8_t *into, size_t len)
{
    return read_exactly(output->fd, offset, into, len);
}
