/* What usage.bpf.c shares with its loader. */
#pragma once

#include <linux/types.h>

enum { USAGE_SLOTS = 8192 };

/* Cgroup ids are unique only within a hierarchy, so a container has one key for each of the two that it is
 * measured in. On pure v2 those are the same cgroup. */
enum usage_hierarchy { USAGE_IN_UNIFIED, USAGE_IN_MEMORY };

struct usage_key {
    __u64 cgroup_id;
    __u64 hierarchy;
};

struct usage_slot {
    __u64 cpu_ns;
    __u64 memory_pages, peak_pages;
    __u32 victim_pid; /* Of the first out-of-memory kill, or zero. */
    char victim_name[16];
};
