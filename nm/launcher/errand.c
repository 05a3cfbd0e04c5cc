#include "nm/launcher/errand.h"

#include <sys/prctl.h>

#include "nm/disk/remover.h"
#include "nm/launcher/supervisor.h"
#include "nm/localize/fetch.h"
#include "nm/logs/upload/upload.h"
#include "nm/users/runner.h"

static const char *const process_names[] = {
    [REQUEST_FETCH] = "heddle-fetch",
    [REQUEST_REMOVE] = "heddle-remove",
    [REQUEST_UPLOAD] = "heddle-upload",
};

static int take_identity(const struct nm_settings *settings, const struct launcher_request *request,
                         struct arena *arena, struct error *err)
{
    /* One removal serves several owners. It starts a process for each, which gives up root for good. */
    if (request->kind == REQUEST_REMOVE && settings->users.switches_user)
        return account_borrow(&settings->account, err);
    struct account runner;
    return runner_prepare(settings, request, arena, &runner, err) ?: account_assume(&runner, err);
}

static int work(const struct nm_settings *settings, uint32_t kind, int job_fd, struct cursor *plan,
                struct job_outcome *outcome, struct error *err)
{
    switch (kind) {
    case REQUEST_FETCH:
        return fetch_run(settings, job_fd, plan, &outcome->bytes, err);
    case REQUEST_UPLOAD:
        return upload_run(settings, plan, outcome, err);
    default:
        return removal_run(settings, plan, err);
    }
}

void errand_run(const struct nm_settings *settings, const struct launcher_request *request, int job_fd)
{
    pid_t launcher = getppid();
    prctl(PR_SET_NAME, process_names[request->kind]);
    descriptors_close_except(&job_fd, 1);
    struct arena arena = {0};
    struct job_outcome outcome = {0};
    struct cursor plan;
    struct error err;
    if (take_identity(settings, request, &arena, &err) < 0)
        job_fail(job_fd, &err);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launcher)
        _exit(EXIT_FAILURE);
    if (job_take_plan(job_fd, &arena, &plan, &err) < 0 ||
        work(settings, request->kind, job_fd, &plan, &outcome, &err) < 0)
        job_fail(job_fd, &err);
    job_write_outcome(job_fd, &outcome);
    _exit(EXIT_SUCCESS);
}
