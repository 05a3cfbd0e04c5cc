/* Copies files and folders. Links in a folder are followed, so the copy holds none. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "nm/disk/files.h"
#include "nm/localize/steps.h"

enum { SEND_BYTES = 1 << 20 };

/* The folders being read and written, from the innermost out. Meeting one again would never end. */
struct trail {
    const struct trail *outer;
    struct stat from, to;
    int depth;
};

static int copy(struct fetch *fetch, int fd, int dir_fd, const char *name, const struct trail *trail,
                struct error *err);

static int copy_file(struct fetch *fetch, int fd, uint64_t size, int dir_fd, const char *name,
                     struct error *err)
{
    AUTO_CLOSE int out = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, fetch->file_mode);
    if (out < 0)
        return error_sys(err, -errno, "create %s", name);
    fetch->bytes += size;
    if (ioctl(out, FICLONE, fd) == 0) {
        fetch_advance(fetch, size);
        return 0;
    }
    int rc = fetch_check_room(size, err);
    if (rc < 0)
        return rc;
    ssize_t sent;
    for (off_t offset = 0; (sent = sendfile(out, fd, &offset, SEND_BYTES)) > 0;)
        fetch_advance(fetch, (uint64_t)sent);
    return sent < 0 ? error_sys(err, -errno, "copy %s", name) : 0;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static int copy_folder(struct fetch *fetch, int fd, int dir_fd, const char *name, struct trail *trail,
                       struct error *err)
{
    for (const struct trail *outer = trail->outer; outer; outer = outer->outer)
        if (same_file(&trail->from, &outer->from) || same_file(&trail->from, &outer->to))
            return error_set(err, -ELOOP, "the folder %s contains itself or its own copy", name);
    if (trail->depth > FETCH_MAX_DEPTH)
        return error_set(err, -ELOOP, "folders are nested more than %d deep", FETCH_MAX_DEPTH);
    AUTO_CLOSE int out = mkdirat(dir_fd, name, fetch->folder_mode) < 0 ? -1 : folder_open(dir_fd, name);
    AUTO_CLOSEDIR DIR *dir = out < 0 ? NULL : folder_list(fd, ".");
    if (!dir || fstat(out, &trail->to) < 0)
        return error_sys(err, -errno, "copy the folder %s", name);
    int rc = 0;
    for (const struct dirent *entry; rc == 0 && (entry = folder_next(dir));) {
        AUTO_CLOSE int inner = openat(fd, entry->d_name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        rc = inner < 0 ? error_sys(err, -errno, "open %s/%s", name, entry->d_name)
                       : copy(fetch, inner, out, entry->d_name, trail, err);
    }
    return rc;
}

static int copy(struct fetch *fetch, int fd, int dir_fd, const char *name, const struct trail *trail,
                struct error *err)
{
    struct trail here = {.outer = trail, .depth = trail ? trail->depth + 1 : 0};
    if (fstat(fd, &here.from) < 0)
        return error_sys(err, -errno, "examine %s", name);
    int rc = trail ? fetch_check_public_fd(fetch, fd, &here.from, err) : 0;
    if (rc < 0)
        return rc;
    fetch_advance(fetch, 0);
    if (S_ISDIR(here.from.st_mode))
        return copy_folder(fetch, fd, dir_fd, name, &here, err);
    if (!S_ISREG(here.from.st_mode))
        return error_set(err, -EINVAL, "%s is neither a file nor a folder", name);
    return copy_file(fetch, fd, (uint64_t)here.from.st_size, dir_fd, name, err);
}

int fetch_copy(struct fetch *fetch, int fd, const char *name, struct error *err)
{
    return copy(fetch, fd, AT_FDCWD, name, NULL, err);
}
