#include "tools/local/copy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "tools/cli/text.h"

enum { COPY_DEPTH_MAX = 8 };

static int copy_file(const char *from, const char *to, mode_t mode, struct error *err)
{
    AUTO_CLOSE int in = open(from, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int out =
        in < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, (mode & 0755) | 0600);
    ssize_t sent = -1;
    while (out >= 0 && (sent = sendfile(out, in, NULL, 1 << 30)) > 0)
        continue;
    return sent < 0 ? error_sys(err, -errno, "copy %s", from) : 0;
}

static int copy_folder(const struct folder *folder, const char *from, const char *to, int depth,
                       struct error *err);

/* Links are followed, since a relative one would dangle in the copy. */
static int copy_entry(const struct folder *folder, const char *from, const char *to, int depth,
                      struct error *err)
{
    struct stat status, cluster;
    if (stat(from, &status) < 0 || euidaccess(from, R_OK) < 0) {
        notice("%s is not copied: %s", from, strerror(errno));
        return 0;
    }
    if (S_ISREG(status.st_mode))
        return copy_file(from, to, status.st_mode, err);
    if (!S_ISDIR(status.st_mode) || (fstat(folder->fd, &cluster) == 0 && cluster.st_dev == status.st_dev &&
                                     cluster.st_ino == status.st_ino))
        return 0;
    if (depth == COPY_DEPTH_MAX)
        return error_sys(err, -ELOOP, "copy %s", from);
    if (mkdir(to, (status.st_mode & 0755) | 0700) < 0)
        return error_sys(err, -errno, "create %s", to);
    return copy_folder(folder, from, to, depth + 1, err);
}

static int copy_folder(const struct folder *folder, const char *from, const char *to, int depth,
                       struct error *err)
{
    DIR *listing = opendir(from);
    if (!listing)
        return error_sys(err, -errno, "read %s", from);
    int rc = 0;
    for (const struct dirent *entry; rc == 0 && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        const char *source = arena_printf(folder->arena, "%s/%s", from, name);
        const char *target = arena_printf(folder->arena, "%s/%s", to, name);
        if (!source || !target)
            rc = error_sys(err, -ENOMEM, "copy %s", from);
        else if (name[0] != '.' && euidaccess(target, F_OK) < 0)
            rc = copy_entry(folder, source, target, depth, err);
    }
    closedir(listing);
    return rc;
}

int copy_conf(const struct folder *folder, const char *from, const char *to, struct error *err)
{
    return copy_folder(folder, from, to, 0, err);
}
