#include "rm/world/script.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "common/clock.h"

enum { OUTPUT_MAX_BYTES = 65536, READ_SLICE_MS = 50, EXIT_SLICE_MS = 1 };

/* The daemon blocks and ignores signals, which a child would inherit. */
static int spawn(const char *const *argv, int output_fd, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawn_file_actions_init(&actions);
    int rc = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (rc == 0)
        rc = posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    if (rc == 0)
        rc = posix_spawnp(pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -rc;
}

/* Leaves it unreaped, so that its id still names its process group. */
static bool has_exited(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid == pid;
}

/* Ends with the program, even if something that it left behind holds the pipe open. */
static int collect(pid_t pid, int fd, int64_t deadline_ms, const atomic_bool *give_up, struct buf *output)
{
    struct pollfd pipe = {.fd = fd, .events = POLLIN};
    while (clock_monotonic_ms() < deadline_ms) {
        bool was_over = has_exited(pid);
        if (poll(&pipe, 1, was_over ? 0 : pipe.fd < 0 ? EXIT_SLICE_MS : READ_SLICE_MS) > 0) {
            char bytes[4096];
            ssize_t len = read(fd, bytes, sizeof(bytes));
            if (len > 0)
                buf_append(output, bytes, (size_t)len);
            else
                pipe.fd = -1;
        } else if (was_over) {
            return output->failed ? -ENOMEM : 0;
        }
        if (output->len > OUTPUT_MAX_BYTES)
            return -EFBIG;
        if (atomic_load(give_up))
            return -ECANCELED;
    }
    return -ETIMEDOUT;
}

int script_run(const char *path, const char *argument, int64_t timeout_ms, const atomic_bool *give_up,
               struct buf *output, struct error *err)
{
    int fds[2], status = 0;
    if (pipe2(fds, O_CLOEXEC) < 0)
        return error_sys(err, -errno, "run %s", path);
    AUTO_CLOSE int output_fd = fds[0];
    pid_t pid = 0;
    int rc = spawn((const char *[]){path, argument, NULL}, fds[1], &pid);
    /* As for Java, a file without a #! line is a shell script. */
    if (rc == -ENOEXEC)
        rc = spawn((const char *[]){"/bin/sh", "--", path, argument, NULL}, fds[1], &pid);
    close(fds[1]);
    if (rc < 0)
        return error_sys(err, rc, "run %s", path);

    rc = collect(pid, output_fd, clock_monotonic_ms() + timeout_ms, give_up, output);
    if (rc < 0)
        kill(-pid, SIGKILL);
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (rc == -ETIMEDOUT)
        return error_set(err, rc, "%s did not end within %" PRId64 " ms", path, timeout_ms);
    if (rc == -EFBIG)
        return error_set(err, rc, "%s printed more than %d bytes", path, OUTPUT_MAX_BYTES);
    if (rc < 0)
        return error_sys(err, rc, "run %s", path);
    if (WIFSIGNALED(status))
        return error_set(err, -EIO, "%s was killed by signal %d", path, WTERMSIG(status));
    return status == 0 ? 0 : error_set(err, -EIO, "%s exited with %d", path, WEXITSTATUS(status));
}
