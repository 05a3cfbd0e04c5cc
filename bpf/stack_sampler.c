#include "bpf/stack_sampler.h"

#include <dirent.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "bpf/loader.h"
#include "common/buf.h"

#include "bpf/stacks.skel.h"

struct stack_sampler {
    struct stacks_bpf *programs;
    struct ring_buffer *ring;
    struct buf events; /* Of descriptors. */
    stack_sample_fn *on_sample;
    void *context;
};

static int on_record(void *context, void *record, size_t size UNUSED)
{
    const struct stack_sampler *sampler = context;
    sampler->on_sample(sampler->context, record);
    return 0;
}

static int follow_thread(struct stack_sampler *sampler, pid_t tid)
{
    struct perf_event_attr clock = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(clock),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 1000000000 / STACK_SAMPLES_PER_SECOND,
        .inherit = 1,
        .inherit_thread = 1,
    };
    int fd = (int)syscall(SYS_perf_event_open, &clock, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno == ESRCH ? 0 : -errno;
    buf_append(&sampler->events, &fd, sizeof(fd));
    if (sampler->events.failed) {
        close(fd);
        return -ENOMEM;
    }
    int program = bpf_program__fd(sampler->programs->progs.heddle_stacks);
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0 ? -errno : 0;
}

static int follow_process(struct stack_sampler *sampler, pid_t pid)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return -errno;
    int rc = 0;
    for (const struct dirent *entry; rc == 0 && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            rc = follow_thread(sampler, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(threads);
    return rc;
}

static int start(struct stack_sampler *sampler, pid_t pid, struct error *err)
{
    loader_quieten();
    if (!(sampler->programs = stacks_bpf__open_and_load()) ||
        !(sampler->ring =
              ring_buffer__new(bpf_map__fd(sampler->programs->maps.samples), on_record, sampler, NULL)))
        return error_sys(err, -errno, "load the BPF program that samples stacks");
    int rc = follow_process(sampler, pid);
    return rc < 0 ? error_sys(err, rc, "sample the threads of process %d", pid) : 0;
}

int stack_sampler_new(pid_t pid, stack_sample_fn *on_sample, void *context, struct stack_sampler **sampler,
                      struct error *err)
{
    struct stack_sampler *fresh = malloc(sizeof(*fresh));
    if (!fresh)
        return error_sys(err, -ENOMEM, "sample stacks");
    *fresh = (struct stack_sampler){.on_sample = on_sample, .context = context};
    int rc = start(fresh, pid, err);
    if (rc < 0)
        stack_sampler_free(fresh);
    else
        *sampler = fresh;
    return rc;
}

void stack_sampler_free(struct stack_sampler *sampler)
{
    if (!sampler)
        return;
    const int *events = (const void *)sampler->events.data;
    for (size_t i = 0; i < sampler->events.len / sizeof(*events); i++)
        close(events[i]);
    buf_fini(&sampler->events);
    ring_buffer__free(sampler->ring);
    stacks_bpf__destroy(sampler->programs);
    free(sampler);
}

uint64_t stack_sampler_drain(struct stack_sampler *sampler)
{
    ring_buffer__consume(sampler->ring);
    return sampler->programs->bss->lost;
}
