#include "nm/launcher/job.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "nm/disk/files.h"

enum { PLAN_OFFSET = sizeof(struct job_outcome) };

void plan_put_number(struct buf *plan, uint64_t number)
{
    uint8_t bytes[VARINT_MAX_BYTES];
    buf_append(plan, bytes, (size_t)(varint_put(bytes, number) - bytes));
}

void plan_put_bytes(struct buf *plan, const void *bytes, size_t len)
{
    plan_put_number(plan, len);
    if (len > 0)
        buf_append(plan, bytes, len);
}

void plan_put_text(struct buf *plan, const char *text)
{
    plan_put_bytes(plan, text, strlen(text) + 1);
}

const char *plan_text(struct cursor *plan)
{
    ProtobufCBinaryData bytes = cursor_delimited(plan);
    if (bytes.len > 0 && bytes.data[bytes.len - 1] == '\0')
        return (const char *)bytes.data;
    cursor_fail(plan);
    return "";
}

int job_file_new(const struct buf *plan)
{
    if (plan->failed)
        return -ENOMEM;
    int fd = memfd_create("heddle-job", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    int rc = lseek(fd, PLAN_OFFSET, SEEK_SET) < 0 ? -errno : file_write_all(fd, plan->data, plan->len);
    if (rc < 0)
        close(fd);
    return rc < 0 ? rc : fd;
}

void job_read_outcome(int job_fd, struct job_outcome *outcome)
{
    if (pread(job_fd, outcome, sizeof(*outcome), 0) != sizeof(*outcome))
        memset(outcome, 0, sizeof(*outcome));
    outcome->text[sizeof(outcome->text) - 1] = '\0';
}

int job_take_plan(int job_fd, struct arena *arena, struct cursor *plan, struct error *err)
{
    struct stat status;
    if (fstat(job_fd, &status) < 0 || status.st_size <= PLAN_OFFSET)
        return error_set(err, -EINVAL, "the job has no plan");
    ProtobufCBinaryData bytes = {.len = (size_t)status.st_size - PLAN_OFFSET};
    bytes.data = arena_alloc(arena, bytes.len);
    if (!bytes.data || pread(job_fd, bytes.data, bytes.len, PLAN_OFFSET) != (ssize_t)bytes.len ||
        ftruncate(job_fd, PLAN_OFFSET) < 0)
        return error_sys(err, -ENOMEM, "read the job's plan");
    *plan = cursor_over(bytes);
    return 0;
}

void job_write_outcome(int job_fd, const struct job_outcome *outcome)
{
    size_t len = offsetof(struct job_outcome, text) + strlen(outcome->text) + 1;
    if (pwrite(job_fd, outcome, len, 0) < 0)
        _exit(EXIT_FAILURE);
}

void job_fail(int job_fd, const struct error *err)
{
    struct job_outcome outcome = {.code = err->code};
    snprintf(outcome.text, sizeof(outcome.text), "%s", err->text);
    job_write_outcome(job_fd, &outcome);
    _exit(EXIT_FAILURE);
}
