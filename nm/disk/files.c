#include "nm/disk/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { REMOVAL_ATTEMPTS = 10, REMOVAL_PAUSE_US = 20000 };

int path_format(char path[PATH_MAX], const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int len = vsnprintf(path, PATH_MAX, format, values);
    va_end(values);
    return len < 0 || len >= PATH_MAX ? -ENAMETOOLONG : 0;
}

bool path_stays_inside(const char *path)
{
    if (*path == '/')
        return false;
    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t len = strcspn(part, "/");
        if (len == 2 && strncmp(part, "..", len) == 0)
            return false;
        part += len;
    }
    return true;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t len = strlen(text), suffix_len = strlen(suffix);
    return len >= suffix_len && strcasecmp(text + len - suffix_len, suffix) == 0;
}

int folder_open(int parent_fd, const char *name)
{
    int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

DIR *folder_list(int parent_fd, const char *name)
{
    int fd = folder_open(parent_fd, name);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir && fd >= 0)
        close(fd);
    return dir;
}

const struct dirent *folder_next(DIR *dir)
{
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry;
    return NULL;
}

int folder_make(const char *path, mode_t mode, struct error *err)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    char parent[PATH_MAX];
    if (errno == ENOENT && path_format(parent, "%s", path) == 0)
        for (char *slash = parent; (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            if (mkdir(parent, 0755) < 0 && errno != EEXIST)
                return error_sys(err, -errno, "uid %u cannot make the folder %s", geteuid(), parent);
        }
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    return error_sys(err, -errno, "uid %u cannot make the folder %s", geteuid(), path);
}

static int unlock(int dir_fd, const char *name)
{
    return fchmodat(dir_fd, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

/* Unlinks what `name` holds, and moves the folders in it up into `top_fd`, so that depth needs neither stack
 * nor descriptors. */
static int flatten(int top_fd, const char *name, dev_t device, unsigned long *moved)
{
    struct stat status;
    if (fstatat(top_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (status.st_dev != device)
        return -EXDEV;
    if ((status.st_mode & S_IRWXU) != S_IRWXU)
        unlock(top_fd, name);
    AUTO_CLOSEDIR DIR *dir = folder_list(top_fd, name);
    int rc = dir ? 0 : -errno;
    for (const struct dirent *entry; (entry = folder_next(dir));) {
        if (unlinkat(dirfd(dir), entry->d_name, 0) == 0 || errno == ENOENT)
            continue;
        if (errno != EISDIR) {
            rc = -errno;
            continue;
        }
        if (unlinkat(dirfd(dir), entry->d_name, AT_REMOVEDIR) == 0)
            continue;
        char fresh[64];
        snprintf(fresh, sizeof(fresh), ".removing-%d-%lu", getpid(), (*moved)++);
        unlock(dirfd(dir), entry->d_name); /* Moving it rewrites its "..". */
        if (renameat(dirfd(dir), entry->d_name, top_fd, fresh) < 0)
            rc = -errno;
    }
    return rc == 0 && unlinkat(top_fd, name, AT_REMOVEDIR) < 0 ? -errno : rc;
}

static int empty_folder(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return -errno;
    if ((status.st_mode & S_IRWXU) != S_IRWXU)
        unlock(AT_FDCWD, path);
    AUTO_CLOSEDIR DIR *top = folder_list(AT_FDCWD, path);
    if (!top)
        return -errno;
    for (unsigned long moved = 0;; rewinddir(top)) {
        unsigned long moved_before = moved;
        int rc = 0;
        bool progress = false;
        for (const struct dirent *entry; (entry = folder_next(top));) {
            int failure = unlinkat(dirfd(top), entry->d_name, 0) == 0 ? 0 : -errno;
            if (failure == -EISDIR)
                failure = flatten(dirfd(top), entry->d_name, status.st_dev, &moved);
            progress |= failure == 0;
            rc = failure < 0 && failure != -ENOENT ? failure : rc;
        }
        if (moved == moved_before || (rc < 0 && !progress))
            return rc;
    }
}

int tree_remove(const char *path, struct error *err)
{
    int rc = unlink(path) == 0 ? 0 : -errno;
    struct stat status;
    if (rc == -EACCES && lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        rc = -EISDIR; /* It can still be emptied. */
    /* Another process may be removing a part of the same tree, and moving its folders about. */
    for (int attempt = 0; (rc == -EISDIR || rc == -ENOTEMPTY) && attempt < REMOVAL_ATTEMPTS; attempt++) {
        if (attempt > 0)
            usleep(REMOVAL_PAUSE_US);
        rc = empty_folder(path);
        if (rc == 0 && rmdir(path) < 0)
            rc = -errno;
    }
    return rc < 0 && rc != -ENOENT ? error_sys(err, rc, "remove %s", path) : 0;
}

int file_write_all(int fd, const void *bytes, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t written = write(fd, (const char *)bytes + done, len - done);
        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    return 0;
}

int file_create(int dir_fd, const char *name, mode_t mode, const void *bytes, size_t len)
{
    AUTO_CLOSE int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd < 0 ? -errno : file_write_all(fd, bytes, len);
}

char *file_read_text(int dir_fd, const char *name, char *text, size_t size)
{
    AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, text, size - 1);
    text[MAX(len, 0)] = '\0';
    return text;
}

int file_open_regular(int dir_fd, const char *name, uint64_t *size)
{
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -EINVAL;
    int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
        close(fd);
        return -EINVAL;
    }
    *size = (uint64_t)status.st_size;
    return fd;
}
