/* The process tree as /proc shows it, for hosts without cgroups. */
#pragma once

#include <sys/types.h>

#include "common/base.h"

struct process {
    pid_t pid, parent;
    uint64_t own_cpu_ns, reaped_cpu_ns;
    uint64_t resident_bytes;
    char name[16];
};

/* Sorted by parent. A zeroed one is empty. */
struct processes {
    struct process *items;
    size_t count;
};

int processes_scan(struct processes *processes);
void processes_fini(struct processes *processes);

/* Returns whether to go on to the children of `process`. */
typedef bool process_visit_fn(const struct process *process, void *context);
/* Visits the descendants of `ancestor`. */
void processes_walk(const struct processes *processes, pid_t ancestor, process_visit_fn *visit,
                    void *context);

/* Reads the text of /proc/PID/stat. */
bool process_parse(const char *stat, struct process *process);
bool process_read(pid_t pid, struct process *process);
/* Its resident memory, with each shared page divided among those who share it. */
uint64_t process_proportional_bytes(const struct process *process);
