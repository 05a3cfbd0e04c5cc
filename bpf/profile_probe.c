#include "bpf/profile_probe.h"

#include <errno.h>
#include <string.h>

#include "bpf/loader.h"

#include "bpf/profile.skel.h"

struct profile_probe {
    struct profile_bpf *programs;
};

static int find_target(const struct profile_bpf *programs, pid_t pid)
{
    union bpf_iter_link_info target = {.task.pid = (__u32)pid};
    LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &target, .link_info_len = sizeof(target));
    struct bpf_link *link = bpf_program__attach_iter(programs->progs.heddle_target, &options);
    int rc = link ? loader_iterate(link) : -errno;
    bpf_link__destroy(link);
    return rc == 0 && programs->bss->target_tgid == 0 ? -ESRCH : rc;
}

static int start(struct profile_probe *probe, pid_t pid, struct error *err)
{
    loader_quieten();
    struct profile_bpf *p = probe->programs = profile_bpf__open_and_load();
    if (!p)
        return error_sys(err, -errno, "load the BPF programs");
    int rc = find_target(p, pid);
    if (rc < 0)
        return error_sys(err, rc, "find process %d", pid);
    /* This path leads to the running program even after an upgrade has replaced its file. */
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/exe", pid);
    p->links.heddle_step =
        bpf_program__attach_usdt(p->progs.heddle_step, pid, path, "heddle", "step_done", NULL);
    if (p->links.heddle_step)
        p->links.heddle_call =
            bpf_program__attach_usdt(p->progs.heddle_call, pid, path, "heddle", "call_answered", NULL);
    if (!p->links.heddle_call && errno == ENOENT)
        return error_set(err, -ENOENT, "process %d lacks the probes of Heddle's ResourceManager", pid);
    if (!p->links.heddle_call)
        return error_sys(err, -errno, "attach to the probes of process %d", pid);
    if (!(p->links.heddle_switch = bpf_program__attach(p->progs.heddle_switch)) ||
        !(p->links.heddle_wakeup = bpf_program__attach(p->progs.heddle_wakeup)))
        return error_sys(err, -errno, "attach to the kernel's scheduler");
    return 0;
}

int profile_probe_new(pid_t pid, struct profile_probe **probe, struct error *err)
{
    struct profile_probe *fresh = calloc(1, sizeof(*fresh));
    int rc = fresh ? start(fresh, pid, err) : error_sys(err, -ENOMEM, "load the BPF programs");
    if (rc < 0)
        profile_probe_free(fresh);
    else
        *probe = fresh;
    return rc;
}

void profile_probe_detach(struct profile_probe *probe)
{
    profile_bpf__detach(probe->programs);
}

void profile_probe_free(struct profile_probe *probe)
{
    if (probe)
        profile_bpf__destroy(probe->programs);
    free(probe);
}

static bool next_of(const struct bpf_map *map, struct profile_name *name, void *value)
{
    int fd = bpf_map__fd(map);
    return bpf_map_get_next_key(fd, name->text[0] ? name : NULL, name) == 0 && name->text[0] &&
           bpf_map_lookup_elem(fd, name, value) == 0;
}

bool profile_probe_next_event(const struct profile_probe *probe, struct profile_name *name,
                              struct profile_stages *stages)
{
    return next_of(probe->programs->maps.events, name, stages);
}

bool profile_probe_next_cpu_wait(const struct profile_probe *probe, struct profile_name *thread,
                                 struct spread *waits)
{
    return next_of(probe->programs->maps.cpu_waits, thread, waits);
}

static int slower_first(const void *a, const void *b)
{
    const struct profile_step *x = a, *y = b;
    return (x->ns < y->ns) - (x->ns > y->ns);
}

size_t profile_probe_slowest(const struct profile_probe *probe, struct profile_step steps[PROFILE_SLOWEST])
{
    memcpy(steps, probe->programs->bss->slowest, PROFILE_SLOWEST * sizeof(*steps));
    qsort(steps, PROFILE_SLOWEST, sizeof(*steps), slower_first);
    size_t count = 0;
    while (count < PROFILE_SLOWEST && steps[count].ns > 0)
        count++;
    return count;
}
