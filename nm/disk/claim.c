#include "nm/disk/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "nm/disk/files.h"
#include "nm/disk/layout.h"

#define DOOMED "_DEL_"

static const char *const our_folders[] = {LAYOUT_FILECACHE, LAYOUT_USERCACHE, LAYOUT_PRIVATE};

static int make_writable(const char *path, struct error *err)
{
    int rc = folder_make(path, 0755, err);
    if (rc == 0 && access(path, W_OK | X_OK) < 0)
        rc = error_sys(err, -errno, "uid %u cannot write to the folder %s", geteuid(), path);
    return rc;
}

static int lock(const char *path, struct error *err)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, -errno, "open the folder %s", path);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) /* Some file systems have no locks. */
        return 0;
    close(fd);
    return error_set(err, -EBUSY,
                     "the folder %s is in use; each NodeManager needs yarn.nodemanager.local-dirs "
                     "of its own, each named once",
                     path);
}

int folders_claim(const struct nm_settings *settings, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < settings->local_dirs.count; i++)
        rc = make_writable(settings->local_dirs.paths[i], err) ?: lock(settings->local_dirs.paths[i], err);
    for (size_t i = 0; rc == 0 && i < settings->log_dirs.count; i++)
        rc = make_writable(settings->log_dirs.paths[i], err);
    return rc;
}

static bool is_doomed(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(our_folders); i++) {
        size_t len = strlen(our_folders[i]);
        if (strncmp(name, our_folders[i], len) == 0 && strncmp(name + len, DOOMED, strlen(DOOMED)) == 0)
            return true;
    }
    return false;
}

/* What is in it may belong to several users, so each part goes by itself first. */
static void remove_doomed(const char *path, struct remover *remover)
{
    AUTO_CLOSEDIR DIR *dir =
        strstr(strrchr(path, '/'), LAYOUT_USERCACHE) ? folder_list(AT_FDCWD, path) : NULL;
    char part[PATH_MAX];
    for (const struct dirent *entry; (entry = folder_next(dir));)
        if (path_format(part, "%s/%s", path, entry->d_name) == 0)
            remover_add(remover, part, 0);
    remover_add(remover, path, 0);
}

static int clear_local(const char *root, struct remover *remover, struct error *err)
{
    AUTO_CLOSEDIR DIR *dir = opendir(root);
    if (!dir)
        return error_sys(err, -errno, "list the folder %s", root);
    char path[PATH_MAX];
    for (size_t i = 0; i < ARRAY_LEN(our_folders); i++) {
        const char *name = our_folders[i];
        path_format(path, "%s" DOOMED "%" PRId64, name, clock_wall_ms());
        if (unlinkat(dirfd(dir), name, AT_REMOVEDIR) < 0 && errno != ENOENT &&
            renameat(dirfd(dir), name, dirfd(dir), path) < 0)
            return error_sys(err, -errno, "move %s/%s aside", root, name);
        if (mkdirat(dirfd(dir), name, strcmp(name, LAYOUT_PRIVATE) == 0 ? 0700 : 0755) < 0)
            return error_sys(err, -errno, "make the folder %s/%s", root, name);
    }
    for (const struct dirent *entry; (entry = folder_next(dir));)
        if (is_doomed(entry->d_name) && path_format(path, "%s/%s", root, entry->d_name) == 0)
            remove_doomed(path, remover);
    return 0;
}

/* When those applications ended is not known, so their logs get the whole of the retention time from now. */
static void expire_logs(const char *root, int64_t retain_ms, struct remover *remover)
{
    AUTO_CLOSEDIR DIR *dir = opendir(root);
    for (const struct dirent *entry; (entry = folder_next(dir));) {
        struct app_id app;
        char path[PATH_MAX];
        if (app_id_parse(entry->d_name, &app) == 0 && layout_app_logs(root, app, path) == 0)
            remover_add(remover, path, retain_ms);
    }
}

int folders_clear_leftovers(const struct nm_settings *settings, struct remover *remover, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < settings->local_dirs.count; i++)
        rc = clear_local(settings->local_dirs.paths[i], remover, err);
    for (size_t i = 0; i < settings->log_dirs.count; i++)
        expire_logs(settings->log_dirs.paths[i], settings->log_retain_s * 1000, remover);
    return rc;
}
