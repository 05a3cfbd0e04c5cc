#include "common/program.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "common/clock.h"

enum { READ_SLICE_MS = 50, EXIT_SLICE_MS = 1 };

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

/* As for Java, a file without a #! line is a shell script. */
static int spawn_with_shell(const char *const *argv, int output_fd, pid_t *pid)
{
    size_t count = 0;
    while (argv[count])
        count++;
    const char **longer = calloc(count + 3, sizeof(*longer));
    if (!longer)
        return -ENOMEM;
    longer[0] = "/bin/sh";
    longer[1] = "--";
    memcpy(longer + 2, argv, count * sizeof(*argv));
    int rc = spawn(longer, output_fd, pid);
    free(longer);
    return rc;
}

/* Leaves it unreaped, so that its id still names its process group. */
static bool has_exited(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid == pid;
}

/* Ends with the program, even if something that it left behind holds the pipe open. */
static int collect(const struct program *program, pid_t pid, int fd, struct buf *output)
{
    int64_t deadline_ms = clock_monotonic_ms() + program->timeout_ms;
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
        if (output->len > program->max_output_bytes)
            return -EFBIG;
        if (atomic_load(program->give_up))
            return -ECANCELED;
    }
    return -ETIMEDOUT;
}

int program_run(const struct program *program, struct buf *output, struct error *err)
{
    const char *path = program->argv[0];
    int fds[2], status = 0;
    if (pipe2(fds, O_CLOEXEC) < 0)
        return error_sys(err, -errno, "run %s", path);
    AUTO_CLOSE int output_fd = fds[0];
    pid_t pid = 0;
    int rc = spawn(program->argv, fds[1], &pid);
    if (rc == -ENOEXEC)
        rc = spawn_with_shell(program->argv, fds[1], &pid);
    close(fds[1]);
    if (rc < 0)
        return error_sys(err, rc, "run %s", path);

    rc = collect(program, pid, output_fd, output);
    if (rc < 0)
        kill(-pid, SIGKILL);
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (rc == -ETIMEDOUT)
        return error_set(err, rc, "%s did not end within %" PRId64 " ms", path, program->timeout_ms);
    if (rc == -EFBIG)
        return error_set(err, rc, "%s printed more than %zu bytes", path, program->max_output_bytes);
    if (rc < 0)
        return error_sys(err, rc, "run %s", path);
    if (WIFSIGNALED(status))
        return error_set(err, -ECHILD, "%s was killed by signal %d", path, WTERMSIG(status));
    return status == 0 ? 0 : error_set(err, -ECHILD, "%s exited with %d", path, WEXITSTATUS(status));
}
