/* file:// URLs. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "nm/disk/files.h"
#include "nm/localize/fetch.h"

static int check(const Pb__URL *url, struct error *err)
{
    if (url->host && *url->host && strcmp(url->host, "localhost") != 0)
        return error_set(err, -EINVAL, "a file:// URL cannot name the host %s", url->host);
    return url->file[0] == '/' ? 0 : error_set(err, -EINVAL, "the path \"%s\" is not absolute", url->file);
}

static bool everybody_can_read(const char *path, const struct stat *status)
{
    char folder[PATH_MAX];
    if (!(status->st_mode & S_IROTH) || path_format(folder, "%s", path) < 0)
        return false;
    for (char *slash; (slash = strrchr(folder, '/')) && slash != folder;) {
        struct stat above;
        *slash = '\0';
        if (stat(folder, &above) < 0 || !(above.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

static int verify(const Pb__LocalResource *resource, const struct stat *status, struct error *err)
{
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
        return error_set(err, -EINVAL, "it is neither a file nor a folder");
    int64_t changed_ms = status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1000000;
    if (changed_ms != resource->timestamp)
        return error_set(err, -EINVAL,
                         "it has changed: its timestamp is %" PRId64 ", but %" PRId64 " was declared",
                         changed_ms, resource->timestamp);
    if (resource->visibility == PB__LOCAL_RESOURCE_VISIBILITY__PUBLIC &&
        !everybody_can_read(resource->resource->file, status))
        return error_set(err, -EACCES, "it is declared PUBLIC, but not everybody can read it");
    return 0;
}

static int open_local(const Pb__LocalResource *resource, struct error *err)
{
    const char *path = resource->resource->file;
    struct stat status;
    int rc = stat(path, &status) < 0 ? error_sys(err, -errno, "uid %u cannot find it", geteuid())
                                     : verify(resource, &status, err);
    if (rc < 0)
        return rc;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? error_sys(err, -errno, "uid %u cannot open it", geteuid()) : fd;
}

const struct source local_source = {"file", check, open_local};
