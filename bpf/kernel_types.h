/* The few kernel members that our programs read. CO-RE finds their real offsets at load time. */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
    void *rstat_cpu; /* Only where css_rstat_flush has replaced cgroup_rstat_flush. */
};

struct task_cputime {
    unsigned long long sum_exec_runtime;
};

struct cgroup_base_stat {
    struct task_cputime cputime;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_subsys_state *subsys[1];
    struct cgroup_base_stat bstat;
};

typedef struct {
    long long counter;
} atomic64_t;

struct page_counter {
    atomic64_t usage;
    unsigned long watermark;
};

struct mem_cgroup {
    struct page_counter memory;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct task_struct {
    int tgid;
    char comm[16];
    struct css_set *cgroups;
};

struct bpf_iter_meta {
    __u64 seq_num;
};

struct bpf_iter__cgroup {
    struct bpf_iter_meta *meta;
    struct cgroup *cgroup;
};

#pragma clang attribute pop

enum cgroup_subsys_id { memory_cgrp_id };
