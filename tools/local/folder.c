#include "tools/local/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "tools/cli/text.h"

/* The path goes into comma-separated settings, and into the scripts that start containers. */
static int check_spelling(const char *path, struct error *err)
{
    for (const char *c = path; *c; c++)
        if ((unsigned char)*c < 0x20 || strchr(",$\"`\\", *c))
            return error_set(err, -EINVAL,
                             "a cluster cannot live in %s: YARN gives \"%c\" a meaning in paths", path, *c);
    if (!utf8_is_valid(path))
        return error_set(err, -EINVAL, "a cluster cannot live in %s: the path is not UTF-8", path);
    return 0;
}

/* Under sudo the parent may be one that only root can write to. */
static int make_as_root(const struct caller *caller, const char *path)
{
    if (seteuid(0) < 0)
        return -errno;
    int rc = mkdir(path, 0700) < 0 || lchown(path, caller->uid, caller->gid) < 0 ? -errno : 0;
    return seteuid(caller->uid) < 0 ? -errno : rc;
}

static int make(const struct folder *folder, struct error *err)
{
    char *parent = arena_strdup(folder->arena, folder->path);
    for (char *slash = parent; slash && (slash = strchr(slash + 1, '/')) && slash[strspn(slash, "/")];) {
        *slash = '\0';
        mkdir(parent, 0755); /* The last step reports what matters. */
        *slash = '/';
    }
    int rc = mkdir(folder->path, 0700) < 0 ? -errno : 0;
    if (rc == -EACCES && folder->caller.through_sudo &&
        (rc = make_as_root(&folder->caller, folder->path)) == 0 && euidaccess(folder->path, X_OK) < 0)
        return error_sys(err, -errno, "the daemons run as %s, who cannot reach %s", folder->caller.name,
                         folder->path);
    return rc < 0 && rc != -EEXIST ? error_sys(err, rc, "create %s as %s", folder->path, folder->caller.name)
                                   : 0;
}

/* Anybody can guess the default path and get there first, so it is held to more than one that was chosen. */
static int check_trust(const struct folder *folder, enum folder_use use, struct error *err)
{
    struct stat status;
    if (fstat(folder->fd, &status) < 0)
        return error_sys(err, -errno, "examine %s", folder->path);
    if (use == FOLDER_READ && !folder->is_default)
        return 0;
    if (status.st_uid != folder->caller.uid && (folder->is_default || status.st_uid != 0))
        return error_set(err, -EPERM, "%s belongs to user %u, not to %s; choose another folder with --dir",
                         folder->path, status.st_uid, folder->caller.name);
    if (status.st_mode & (folder->is_default ? S_IWGRP | S_IWOTH : S_IWOTH))
        return error_set(err, -EPERM, "other users can write to %s; choose another folder with --dir",
                         folder->path);
    return 0;
}

static int open_checked(struct folder *folder, enum folder_use use, struct error *err)
{
    folder->fd =
        open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (folder->is_default ? O_NOFOLLOW : 0));
    if (folder->fd < 0 && folder->is_default && (errno == ELOOP || errno == ENOTDIR))
        return error_set(err, -EPERM, "%s is a link or a file; choose another folder with --dir",
                         folder->path);
    if (folder->fd < 0)
        return error_sys(err, -errno, "open %s as %s", folder->path, folder->caller.name);
    int rc = check_trust(folder, use, err);
    if (rc < 0)
        return rc;

    AUTO_FREE char *resolved = realpath(folder->path, NULL);
    if (!resolved)
        return error_sys(err, -errno, "resolve %s", folder->path);
    folder->path = arena_strdup(folder->arena, resolved);
    folder->conf_path = arena_printf(folder->arena, "%s/conf", resolved);
    if (folder->arena->failed)
        return error_sys(err, -ENOMEM, "open %s", resolved);
    if (use != FOLDER_READ && flock(folder->fd, LOCK_EX) < 0)
        return error_sys(err, -errno, "lock %s", folder->path);
    return use == FOLDER_CREATE ? check_spelling(folder->path, err) : 0;
}

int folder_open(struct folder *folder, const char *dir, enum folder_use use, struct arena *arena,
                struct error *err)
{
    *folder = (struct folder){.path = dir, .is_default = !dir, .fd = -1, .arena = arena};
    int rc = caller_find(arena, &folder->caller, err);
    if (rc < 0)
        return rc;
    const char *temporary = text_or_empty(getenv("TMPDIR"));
    if (!dir)
        folder->path =
            arena_printf(arena, "%s/heddle-%u", *temporary ? temporary : "/tmp", folder->caller.uid);
    if (!folder->path)
        return error_sys(err, -ENOMEM, "name the cluster's folder");

    if (use != FOLDER_READ && (rc = caller_become(&folder->caller, err)) < 0)
        return rc;
    if (use == FOLDER_CREATE &&
        ((rc = check_spelling(folder->path, err)) < 0 || (rc = make(folder, err)) < 0))
        return rc;
    return open_checked(folder, use, err);
}

void folder_close(struct folder *folder)
{
    cleanup_close(&folder->fd);
    folder->fd = -1;
    caller_resign(&folder->caller);
}

const char *folder_flag(const struct folder *folder)
{
    if (folder->is_default)
        return "";
    return text_or_empty(
        arena_printf(folder->arena, " --dir %s", text_shell_word(folder->arena, folder->path)));
}

int folder_read_line(const struct folder *folder, const char *name, char *line, size_t size)
{
    AUTO_CLOSE int fd = openat(folder->fd, name, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? -1 : read(fd, line, size - 1);
    line[MAX(len, 0)] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return len < 0 ? -errno : 0;
}

int folder_write(const struct folder *folder, const char *name, const char *text, mode_t mode,
                 struct error *err)
{
    static const char draft[] = ".draft";
    unlinkat(folder->fd, draft, 0);
    AUTO_CLOSE int fd = openat(folder->fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 || dprintf(fd, "%s", text) < 0 || renameat(folder->fd, draft, folder->fd, name) < 0)
        return error_sys(err, -errno, "write %s/%s", folder->path, name);
    return 0;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                        UNUSED struct FTW *place)
{
    return remove(path);
}

int folder_remove(const struct folder *folder, const char *name, struct error *err)
{
    const char *path = arena_printf(folder->arena, "%s/%s", folder->path, name);
    if (!path || (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT))
        return error_sys(err, -errno, "remove %s/%s", folder->path, name);
    return 0;
}
