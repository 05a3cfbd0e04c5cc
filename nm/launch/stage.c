/* Carries out the plan that plan.c writes. */
#include "nm/launch/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "nm/disk/files.h"
#include "nm/launcher/supervisor.h"

/* Makes the folders in the link's name one by one, so that an earlier link cannot lead it elsewhere. */
static int make_link(const char *name, const char *target)
{
    char parts[PATH_MAX];
    AUTO_CLOSE int dir_fd = path_format(parts, "%s", name) ?: folder_open(AT_FDCWD, ".");
    char *part = parts;
    for (char *slash; dir_fd >= 0 && (slash = strchr(part, '/')); part = slash + 1 + strspn(slash + 1, "/")) {
        *slash = '\0';
        int next_fd = mkdirat(dir_fd, part, 0755) < 0 && errno != EEXIST ? -errno : folder_open(dir_fd, part);
        close(dir_fd);
        dir_fd = next_fd;
    }
    if (dir_fd < 0)
        return dir_fd;
    /* It replaces a link that "*" brought, or that an earlier run left. */
    if (symlinkat(target, dir_fd, part) == 0)
        return 0;
    if (errno != EEXIST || unlinkat(dir_fd, part, 0) < 0)
        return -errno;
    return symlinkat(target, dir_fd, part) < 0 ? -errno : 0;
}

/* A link called "*" stands for one link to each file in a folder. */
static int link_each(const char *folder)
{
    AUTO_CLOSEDIR DIR *dir = opendir(folder);
    int rc = dir ? 0 : -errno;
    for (const struct dirent *entry; rc == 0 && (entry = folder_next(dir));) {
        char target[PATH_MAX];
        rc = path_format(target, "%s/%s", folder, entry->d_name);
        if (rc == 0 && symlink(target, entry->d_name) < 0 && errno != EEXIST)
            rc = -errno;
    }
    return rc;
}

static int check_targets(struct cursor links, struct error *err)
{
    while (cursor_left(&links) > 0) {
        plan_text(&links);
        const char *target = plan_text(&links);
        if (access(target, F_OK) < 0)
            return error_set(err, -ESTALE, "the cached copy %s has vanished", target);
    }
    return 0;
}

static int make_links(struct cursor *plan, struct error *err)
{
    while (cursor_left(plan) > 0) {
        const char *name = plan_text(plan), *target = plan_text(plan);
        int rc = strcmp(name, "*") == 0 || text_ends_with(name, "/*") ? link_each(target)
                                                                      : make_link(name, target);
        if (rc < 0)
            return error_sys(err, rc, "make the link \"%s\"", name);
    }
    return 0;
}

static int redirect(int fd, const char *folder, const char *name, int flags, struct error *err)
{
    char path[PATH_MAX];
    int rc = path_format(path, "%s/%s", folder, name);
    int opened = rc < 0 ? -1 : open(path, flags | O_NOFOLLOW, 0644);
    if (opened < 0 || dup2(opened, fd) < 0)
        return error_sys(err, rc ?: -errno, "open %s/%s", folder, name);
    if (opened != fd)
        close(opened);
    return 0;
}

static int put_file(const char *name, mode_t mode, ProtobufCBinaryData bytes, struct error *err)
{
    int rc = file_create(AT_FDCWD, name, mode, bytes.data, bytes.len);
    return rc < 0 ? error_sys(err, rc, "write %s in the work folder", name) : 0;
}

static int stage(struct cursor *plan, struct error *err)
{
    int rc = 0;
    for (uint64_t left = cursor_varint(plan); rc == 0 && left > 0; left--) {
        mode_t mode = (mode_t)cursor_varint(plan);
        rc = folder_make(plan_text(plan), mode, err);
    }
    if (rc < 0)
        return rc;
    const char *work = plan_text(plan), *logs = plan_text(plan);
    ProtobufCBinaryData tokens = cursor_delimited(plan), script = cursor_delimited(plan);
    bool is_retry = cursor_varint(plan);
    if (chdir(work) < 0)
        return error_sys(err, -errno, "enter the work folder %s", work);
    if (is_retry) {
        unlink(STAGE_TOKENS);
        unlink(STAGE_SCRIPT);
    }
    rc = check_targets(*plan, err) ?: make_links(plan, err);
    if (rc == 0)
        rc = folder_make("tmp", 0710, err);
    if (rc == 0)
        rc = put_file(STAGE_TOKENS, 0600, tokens, err);
    if (rc == 0)
        rc = put_file(STAGE_SCRIPT, 0700, script, err);
    if (rc == 0)
        rc = redirect(STDIN_FILENO, "/dev", "null", O_RDONLY, err);
    if (rc == 0)
        rc = redirect(STDOUT_FILENO, logs, STAGE_STDOUT, O_WRONLY | O_CREAT | O_APPEND, err);
    if (rc == 0)
        rc = redirect(STDERR_FILENO, logs, STAGE_STDERR, O_WRONLY | O_CREAT | O_APPEND, err);
    return rc;
}

static void reset_signals(void)
{
    /* glibc refuses to touch the two signals that it keeps for itself, though its posix_spawn leaves them
     * ignored. To the kernel, zeros are the default action. */
    const uint64_t default_action[8] = {0};
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, (size_t)(NSIG - 1) / 8);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void stage_and_exec(int job_fd, struct error *err)
{
    descriptors_close_except(&job_fd, 1);
    reset_signals();
    AUTO_ARENA struct arena arena = {0};
    struct cursor plan;
    if (job_take_plan(job_fd, &arena, &plan, err) < 0 || stage(&plan, err) < 0)
        return;
    execve("/bin/bash", (char *[]){"/bin/bash", STAGE_SCRIPT, NULL}, (char *[]){NULL});
    error_format(err, -errno, true, "run /bin/bash");
}
