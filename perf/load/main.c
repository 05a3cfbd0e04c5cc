/* heddle-load: plays many NodeManagers and ApplicationMasters against a ResourceManager. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "perf/load/scenario.h"
#include "perf/load/script/play.h"

enum { SPARE_DESCRIPTORS = 32 };

static int raise_descriptor_limit(const struct options *options, struct error *err)
{
    rlim_t needed = (rlim_t)(options->nodes + options->apps + options->blocked_apps + SPARE_DESCRIPTORS);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return error_sys(err, -errno, "read the descriptor limit");
    if (files.rlim_max < needed)
        return error_set(err, -EMFILE,
                         "a socket for each node and application takes %ju descriptors, and the limit is %ju",
                         (uintmax_t)needed, (uintmax_t)files.rlim_max);
    files.rlim_cur = files.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &files) < 0 ? error_sys(err, -errno, "raise the descriptor limit") : 0;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    /* By default the kernel may fire a timer 50 microseconds late, which would be counted as latency. */
    prctl(PR_SET_TIMERSLACK, 1UL);

    struct options options;
    struct error err;
    int rc = options_parse(&options, argc, argv, &err);
    int status = rc < 0 ? 2 : 0;
    if (rc == 0 && (raise_descriptor_limit(&options, &err) < 0 ||
                    (options.script ? script_play : scenario_run)(&options, &err) < 0))
        status = 1;
    if (status != 0)
        fprintf(stderr, "heddle-load: %s\n", err.text);
    options_fini(&options);
    return status;
}
