/* heddle profile */
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>

#include "common/clock.h"
#include "tools/cli/text.h"
#include "tools/profile/events.h"
#include "tools/profile/findings.h"
#include "tools/profile/sampling.h"

enum { GATHER_MS = 50 };

struct profile {
    pid_t pid;
    int64_t seconds;
    struct profile_probe *probe;
    struct sampling *sampling; /* NULL without --flamegraph. */
};

static int find_pid(const struct args *args, pid_t *pid, struct error *err)
{
    int64_t given = 0;
    int rc = args_number(args, "--pid", 1, INT32_MAX, &given, err);
    *pid = (pid_t)given;
    if (rc == 0 && given != 0 && (args_value(args, "--conf") || args_value(args, "--dir")))
        return error_set(err, BAD_USAGE, "--pid names the ResourceManager, so give neither --conf nor --dir");
    if (rc < 0 || given != 0)
        return rc;
    AUTO_SESSION struct session session;
    const Pb__GetStatsResponse *stats;
    if ((rc = session_open(&session, args, err)) < 0 || (rc = stats_fetch(&session, &stats, err)) < 0)
        return rc;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host));
    if (strcmp(host, text_or_empty(stats->host)) != 0)
        return error_set(err, -EREMOTE,
                         "the ResourceManager is on %s: run this there, or give --pid if that is a container "
                         "of this host; `heddle stats` works from anywhere",
                         text_or_empty(stats->host));
    *pid = stats->pid;
    return 0;
}

/* Until the time is up, a signal comes or the process ends. Returns how many seconds that was. */
static double watch(const struct profile *profile, int process_fd, int signal_fd)
{
    struct pollfd ends[] = {{process_fd, POLLIN, 0}, {signal_fd, POLLIN, 0}};
    int64_t start_ms = clock_monotonic_ms(), end_ms = start_ms + profile->seconds * 1000;
    notice("profiling process %d for %d s; Ctrl-C ends it sooner", profile->pid, (int)profile->seconds);
    for (int64_t left_ms; (left_ms = end_ms - clock_monotonic_ms()) > 0;) {
        if (poll(ends, ARRAY_LEN(ends), (int)MIN(left_ms, GATHER_MS)) > 0)
            break;
        if (profile->sampling)
            sampling_gather(profile->sampling);
    }
    if (ends[0].revents)
        notice("the ResourceManager has ended");
    return (double)(clock_monotonic_ms() - start_ms) / 1000;
}

static int take_profile(struct profile *profile, const struct args *args, struct error *err)
{
    AUTO_CLOSE int process_fd = pidfd_open(profile->pid, 0);
    if (process_fd < 0)
        return error_sys(err, -errno, "find process %d", profile->pid);
    int rc = profile_probe_new(profile->pid, &profile->probe, err);
    if (rc == -EPERM || rc == -EACCES)
        return error_set(err, rc,
                         "profiling needs root's privileges, to use eBPF: run it with sudo, or use `heddle "
                         "stats`, which needs none");
    const char *path = args_value(args, "--flamegraph");
    if (rc < 0 || (path && (rc = sampling_start(profile->pid, path, &profile->sampling, err)) < 0))
        return rc;

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    AUTO_CLOSE int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (signal_fd < 0 || sigprocmask(SIG_BLOCK, &signals, NULL) < 0)
        return error_sys(err, -errno, "watch for signals");
    double seconds = watch(profile, process_fd, signal_fd);
    if (path)
        sampling_stop(profile->sampling);
    profile_probe_detach(profile->probe);

    char title[128];
    snprintf(title, sizeof(title), "CPU time of the ResourceManager (process %d) over %.1f s", profile->pid,
             seconds);
    rc = findings_print(profile->probe, profile->pid, seconds, args_value(args, "--json"), args->arena, err);
    return rc == 0 && path ? sampling_write(profile->sampling, title, err) : rc;
}

static int run(const struct args *args, struct error *err)
{
    struct profile profile = {.seconds = 10};
    int rc = args_number(args, "--seconds", 1, 86400, &profile.seconds, err);
    if (rc == 0 && (rc = find_pid(args, &profile.pid, err)) == 0)
        rc = take_profile(&profile, args, err);
    sampling_free(profile.sampling);
    profile_probe_free(profile.probe);
    return rc;
}

static const struct flag flags[] = {
    {"--seconds", "N", "How long to watch (default 10)", NULL},
    {"--flamegraph", "FILE.svg", "Also draw where its CPU time goes", NULL},
    {"--pid", "PID", "The ResourceManager's process, in place of asking it", NULL},
    {0},
};

const struct command profile_command = {
    .name = "profile",
    .summary = "Watch a running ResourceManager with eBPF: stages, slow decisions, waits for a CPU",
    .details =
        "Run it as root on the ResourceManager's host. Nothing is restarted, and nothing stays attached.\n",
    .examples = "  sudo heddle profile\n"
                "  sudo heddle profile --seconds 30 --flamegraph rm.svg\n"
                "  sudo heddle profile --json | jq '.slowest[0]'\n",
    .flags = flags,
    .finds_cluster = true,
    .reports = true,
    .run = run,
};
