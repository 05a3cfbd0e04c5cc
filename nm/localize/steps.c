/* What every source needs: reports of progress, and the checks. */
#include "nm/localize/steps.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/statvfs.h>

#include "common/clock.h"

enum { REPORT_MS = 50, HELD_POLL_US = 20000 };

static void report(struct fetch *fetch)
{
    fetch->progress.beats++;
    progress_write(fetch->job_fd, &fetch->progress);
    while (progress_is_held(fetch->job_fd))
        usleep(HELD_POLL_US);
    fetch->reported_ms = clock_monotonic_ms();
}

void fetch_begin_phase(struct fetch *fetch, enum fetch_phase phase, uint64_t total_bytes)
{
    fetch->progress =
        (struct fetch_progress){.total_bytes = total_bytes, .beats = fetch->progress.beats, .phase = phase};
    report(fetch);
    fetch->reported_ms = 0; /* The first bytes are told at once, in case no more come. */
}

void fetch_advance(struct fetch *fetch, uint64_t bytes)
{
    fetch->progress.done_bytes += bytes;
    if (clock_monotonic_ms() - fetch->reported_ms >= REPORT_MS)
        report(fetch);
    else
        progress_write(fetch->job_fd, &fetch->progress);
}

int fetch_check_timestamp(const struct fetch *fetch, int64_t modified_ms, struct error *err)
{
    if (modified_ms == fetch->resource->timestamp)
        return 0;
    return error_set(err, -EINVAL,
                     "it has changed: its timestamp is %" PRId64 ", but %" PRId64 " was declared",
                     modified_ms, fetch->resource->timestamp);
}

static int require_mode(const struct fetch *fetch, const char *path, mode_t mode, mode_t needed,
                        struct error *err)
{
    if (fetch->user || (mode & needed) == needed)
        return 0;
    return error_set(err, -EACCES, "it is declared PUBLIC, but not everybody can read it: %s has the mode %o",
                     path, mode & 07777);
}

int fetch_check_readable(const struct fetch *fetch, const char *path, mode_t mode, bool is_folder,
                         struct error *err)
{
    return require_mode(fetch, path, mode, is_folder ? S_IROTH | S_IXOTH : S_IROTH, err);
}

int fetch_check_passable(const struct fetch *fetch, const char *folder, mode_t mode, struct error *err)
{
    return require_mode(fetch, folder, mode, S_IXOTH, err);
}

int fetch_check_room(uint64_t bytes, struct error *err)
{
    struct statvfs disk;
    if (statvfs(".", &disk) < 0 || disk.f_blocks == 0)
        return 0;
    uint64_t free_bytes = (uint64_t)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
    return bytes <= free_bytes ? 0
                               : error_sys(err, -ENOSPC, "it has %" PRIu64 " bytes, and %" PRIu64 " are free",
                                           bytes, free_bytes);
}
