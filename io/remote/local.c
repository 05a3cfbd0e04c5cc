/* file:// URLs. */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "io/remote/backend.h"

enum { OPEN_FOLDERS = 32 };

static struct remote_status status_of(const struct stat *found)
{
    struct remote_status status = {
        .is_folder = S_ISDIR(found->st_mode),
        .bytes = found->st_size,
        .modified_ms = found->st_mtim.tv_sec * 1000 + found->st_mtim.tv_nsec / 1000000,
        .mode = found->st_mode & 01777,
    };
    const struct passwd *owner = getpwuid(found->st_uid);
    const struct group *group = getgrgid(found->st_gid);
    snprintf(status.owner, sizeof(status.owner), "%s", owner ? owner->pw_name : "");
    snprintf(status.group, sizeof(status.group), "%s", group ? group->gr_name : "");
    return status;
}

static int examine(UNUSED struct remote *fs, const char *path, struct remote_status *status,
                   struct error *err)
{
    struct stat found;
    if (stat(path, &found) < 0)
        return error_sys(err, -errno, "examine %s", path);
    *status = status_of(&found);
    return 0;
}

static int list(UNUSED struct remote *fs, const char *path, struct arena *arena, struct buf *entries,
                struct error *err)
{
    DIR *dir = opendir(path);
    if (!dir)
        return error_sys(err, -errno, "list %s", path);
    int rc = 0;
    for (const struct dirent *item; rc == 0 && (errno = 0, item = readdir(dir));) {
        struct stat found;
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;
        /* A link that cannot be followed is listed as itself, so that it does not spoil a shared folder. */
        if (fstatat(dirfd(dir), item->d_name, &found, 0) == 0 ||
            (errno != ENOENT && fstatat(dirfd(dir), item->d_name, &found, AT_SYMLINK_NOFOLLOW) == 0))
            buf_append(entries, &(struct remote_entry){arena_strdup(arena, item->d_name), status_of(&found)},
                       sizeof(struct remote_entry));
        else if (errno != ENOENT)
            rc = error_sys(err, -errno, "examine %s/%s", path, item->d_name);
    }
    if (rc == 0 && errno)
        rc = error_sys(err, -errno, "list %s", path);
    closedir(dir);
    return rc;
}

/* Opening a pipe must not wait. Returns the descriptor. */
static int open_regular(const char *path, int flags, struct error *err)
{
    struct stat found;
    int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, -errno, "open %s", path);
    if (fstat(fd, &found) == 0 && S_ISREG(found.st_mode))
        return fd;
    close(fd);
    return error_set(err, -EINVAL, "%s is not a file", path);
}

static int open_reader(UNUSED struct remote *fs, const char *path, uint64_t offset,
                       struct remote_reader *reader, struct error *err)
{
    if ((reader->fd = open_regular(path, O_RDONLY, err)) < 0)
        return reader->fd;
    return lseek(reader->fd, (off_t)offset, SEEK_SET) < 0 ? error_sys(err, -errno, "seek in %s", path) : 0;
}

static int open_writer(UNUSED struct remote *fs, const char *path, enum remote_write_mode how, mode_t mode,
                       struct remote_writer *writer, struct error *err)
{
    int flags = how == REMOTE_APPEND ? O_APPEND : O_CREAT | (how == REMOTE_CREATE ? O_EXCL : O_TRUNC);
    if ((writer->fd = open_regular(path, O_WRONLY | O_NOFOLLOW | flags, err)) < 0)
        return writer->fd;
    if (how != REMOTE_APPEND && fchmod(writer->fd, mode) < 0)
        return error_sys(err, -errno, "set the mode of %s", path);
    return 0;
}

/* Not chmod, which would drop the setgid bit that passes a folder's group on. */
static int make_one(const char *path, mode_t mode)
{
    struct stat found;
    mode_t old_mask = umask(0);
    int rc = mkdir(path, mode) < 0 ? -errno : 0;
    umask(old_mask);
    return rc == -EEXIST && stat(path, &found) == 0 && S_ISDIR(found.st_mode) ? 0 : rc;
}

static int make_folders(UNUSED struct remote *fs, const char *path, mode_t mode, struct error *err)
{
    char parent[PATH_MAX];
    int rc = make_one(path, mode);
    if (rc == -ENOENT && snprintf(parent, sizeof(parent), "%s", path) < (int)sizeof(parent)) {
        rc = 0;
        for (char *slash = parent; rc == 0 && (slash = strchr(slash + 1, '/')) && slash[1]; *slash = '/') {
            *slash = '\0';
            rc = make_one(parent, (mode & 0777) | 0300);
        }
        rc = rc ?: make_one(path, mode);
    }
    return rc < 0 ? error_sys(err, rc, "make the folder %s", path) : 0;
}

static int move(UNUSED struct remote *fs, const char *from, const char *to, struct error *err)
{
    return rename(from, to) < 0 ? error_sys(err, -errno, "rename %s to %s", from, to) : 0;
}

static int remove_one(const char *path, UNUSED const struct stat *found, UNUSED int type,
                      UNUSED struct FTW *place)
{
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

static int remove_path(UNUSED struct remote *fs, const char *path, bool recursive, struct error *err)
{
    int rc = remove(path);
    if (rc < 0 && errno == ENOTEMPTY && recursive)
        rc = nftw(path, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return rc < 0 && errno != ENOENT ? error_sys(err, -errno, "remove %s", path) : 0;
}

static int set_mode(UNUSED struct remote *fs, const char *path, mode_t mode, struct error *err)
{
    return chmod(path, mode) < 0 ? error_sys(err, -errno, "set the mode of %s", path) : 0;
}

static int set_owner(UNUSED struct remote *fs, const char *path, const char *owner, const char *group,
                     struct error *err)
{
    const struct passwd *account = owner ? getpwnam(owner) : NULL;
    const struct group *members = group ? getgrnam(group) : NULL;
    if (owner && !account)
        return error_set(err, -EINVAL, "there is no user %s", owner);
    if (group && !members)
        return error_set(err, -EINVAL, "there is no group %s", group);
    if (lchown(path, account ? account->pw_uid : (uid_t)-1, members ? members->gr_gid : (gid_t)-1) < 0)
        return error_sys(err, errno == EPERM ? -EACCES : -errno, "set the owner of %s", path);
    return 0;
}

const struct backend local_backend = {examine, list,        open_reader, open_writer, make_folders,
                                      move,    remove_path, set_mode,    set_owner};
