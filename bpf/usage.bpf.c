/* Reads the kernel's own counters for the cgroups that the loader has registered, and notes their
 * out-of-memory victims. The iterators write to a map because a cgroup iterator's output is limited to one
 * buffer. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/kernel_types.h"
#include "bpf/usage_records.h"

enum { MAX_NESTING = 16 };

/* The kernel offers its cgroup functions only to programs that declare a licence compatible with its own. */
char program_licence[] SEC("license") = "Dual BSD/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 2 * USAGE_SLOTS);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, struct usage_key);
    __type(value, __u32);
} slot_numbers SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, USAGE_SLOTS);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct usage_slot);
} slots SEC(".maps");

/* Only wakes the loader. The victim is in its slot, so a full ring loses nothing. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} kills SEC(".maps");

extern void css_rstat_flush(struct cgroup_subsys_state *css) __weak __ksym;
extern void cgroup_rstat_flush(struct cgroup *cgroup) __weak __ksym;

static __always_inline struct usage_slot *slot_of(struct cgroup *cgroup, enum usage_hierarchy hierarchy)
{
    struct usage_key key = {BPF_CORE_READ(cgroup, kn, id), hierarchy};
    __u32 *number = bpf_map_lookup_elem(&slot_numbers, &key);
    return number ? bpf_map_lookup_elem(&slots, number) : NULL;
}

SEC("iter.s/cgroup")
int heddle_cpu(struct bpf_iter__cgroup *context)
{
    struct cgroup *cgroup = context->cgroup;
    if (!cgroup)
        return 0;
    /* The walk starts at its root, and a flush covers the whole subtree. */
    if (context->meta->seq_num == 0) {
        if (bpf_core_field_exists(cgroup->self.rstat_cpu))
            css_rstat_flush(&cgroup->self);
        else
            cgroup_rstat_flush(cgroup);
    }
    struct usage_slot *slot = slot_of(cgroup, USAGE_IN_UNIFIED);
    if (slot)
        slot->cpu_ns = cgroup->bstat.cputime.sum_exec_runtime;
    return 0;
}

SEC("iter/cgroup")
int heddle_memory(struct bpf_iter__cgroup *context)
{
    struct cgroup *cgroup = context->cgroup;
    struct usage_slot *slot = cgroup ? slot_of(cgroup, USAGE_IN_MEMORY) : NULL;
    if (!slot)
        return 0;
    __u64 offset = bpf_core_field_offset(cgroup->subsys) +
                   bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id) * sizeof(void *);
    struct mem_cgroup *memory = NULL; /* It starts with its cgroup_subsys_state. */
    bpf_probe_read_kernel(&memory, sizeof(memory), (char *)cgroup + offset);
    slot->memory_pages = BPF_CORE_READ(memory, memory.usage.counter);
    slot->peak_pages = BPF_CORE_READ(memory, memory.watermark);
    return 0;
}

/* Older kernels pass a pid here, and their verifier refuses this program. */
SEC("tp_btf/mark_victim")
int heddle_victim(__u64 *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    __u32 pid = task->tgid;
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    for (int depth = 0; cgroup && depth < MAX_NESTING; depth++) {
        struct usage_slot *slot = slot_of(cgroup, USAGE_IN_UNIFIED);
        if (slot && !slot->victim_pid) {
            bpf_core_read_str(slot->victim_name, sizeof(slot->victim_name), &task->comm);
            slot->victim_pid = pid;
            bpf_ringbuf_output(&kills, &pid, sizeof(pid), 0);
        }
        if (slot)
            break;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return 0;
}
