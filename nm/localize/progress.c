#include "nm/localize/progress.h"

#include "nm/launcher/job.h"

enum {
    PROGRESS_AT = offsetof(struct job_outcome, progress),
    CHILDS_BYTES = offsetof(struct fetch_progress, is_held),
};

void progress_read(int job_fd, struct fetch_progress *progress)
{
    struct fetch_progress fresh;
    /* The outcome, when it is written, blanks this part. */
    if (pread(job_fd, &fresh, sizeof(fresh), PROGRESS_AT) == sizeof(fresh) && fresh.beats > 0)
        *progress = fresh;
}

void progress_hold(int job_fd, bool is_held)
{
    uint32_t flag = is_held;
    UNUSED ssize_t written = pwrite(job_fd, &flag, sizeof(flag), PROGRESS_AT + CHILDS_BYTES);
}

void progress_write(int job_fd, const struct fetch_progress *progress)
{
    UNUSED ssize_t written = pwrite(job_fd, progress, CHILDS_BYTES, PROGRESS_AT);
}

bool progress_is_held(int job_fd)
{
    uint32_t flag;
    return pread(job_fd, &flag, sizeof(flag), PROGRESS_AT + CHILDS_BYTES) == sizeof(flag) && flag;
}
