#include "nm/launcher/processes.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "common/buf.h"
#include "nm/disk/files.h"

/* The numbers that proc(5) gives the fields of /proc/PID/stat. */
enum {
    STAT_PARENT = 4,
    STAT_USER = 14,
    STAT_SYSTEM,
    STAT_REAPED_USER,
    STAT_REAPED_SYSTEM,
    STAT_RESIDENT = 24
};

bool process_parse(const char *stat, struct process *process)
{
    const char *name = strchr(stat, '('), *name_end = strrchr(stat, ')'); /* The name may hold either. */
    if (!name || !name_end || name_end < name || strlen(name_end) < strlen(") S "))
        return false;
    uint64_t fields[STAT_RESIDENT + 1];
    const char *at = name_end + strlen(") S");
    for (int i = STAT_PARENT; i <= STAT_RESIDENT; i++) {
        char *end;
        fields[i] = strtoull(at, &end, 10);
        if (end == at)
            return false;
        at = end;
    }
    uint64_t tick_ns = 1000000000 / (uint64_t)sysconf(_SC_CLK_TCK);
    *process = (struct process){
        .pid = (pid_t)strtol(stat, NULL, 10),
        .parent = (pid_t)fields[STAT_PARENT],
        .own_cpu_ns = (fields[STAT_USER] + fields[STAT_SYSTEM]) * tick_ns,
        .reaped_cpu_ns = (fields[STAT_REAPED_USER] + fields[STAT_REAPED_SYSTEM]) * tick_ns,
        .resident_bytes = fields[STAT_RESIDENT] * (uint64_t)getpagesize(),
    };
    snprintf(process->name, sizeof(process->name), "%.*s", (int)(name_end - name - 1), name + 1);
    return true;
}

static char *read_proc_file(pid_t pid, const char *file, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
    return file_read_text(AT_FDCWD, path, text, size);
}

bool process_read(pid_t pid, struct process *process)
{
    char text[1024];
    return process_parse(read_proc_file(pid, "stat", text, sizeof(text)), process);
}

uint64_t process_proportional_bytes(const struct process *process)
{
    char text[512];
    const char *line = strstr(read_proc_file(process->pid, "smaps_rollup", text, sizeof(text)), "\nPss:");
    return line ? strtoull(line + strlen("\nPss:"), NULL, 10) * 1024 : process->resident_bytes;
}

static int by_parent(const void *a, const void *b)
{
    return ((const struct process *)a)->parent - ((const struct process *)b)->parent;
}

int processes_scan(struct processes *processes)
{
    AUTO_CLOSEDIR DIR *dir = folder_list(AT_FDCWD, "/proc");
    if (!dir)
        return -errno;
    struct buf found = {0};
    for (const struct dirent *entry; (entry = folder_next(dir));) {
        struct process process;
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && process_read(pid, &process))
            buf_append(&found, &process, sizeof(process));
    }
    if (found.failed || !found.data) {
        buf_fini(&found);
        return -ENOMEM;
    }
    *processes = (struct processes){(struct process *)(void *)found.data, found.len / sizeof(struct process)};
    qsort(processes->items, processes->count, sizeof(struct process), by_parent);
    return 0;
}

void processes_fini(struct processes *processes)
{
    free(processes->items);
    *processes = (struct processes){0};
}

static size_t first_child(const struct processes *processes, pid_t parent)
{
    size_t low = 0, high = processes->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (processes->items[middle].parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void processes_walk(const struct processes *processes, pid_t ancestor, process_visit_fn *visit, void *context)
{
    pid_t *queue = calloc(processes->count + 1, sizeof(*queue));
    if (!queue)
        return;
    queue[0] = ancestor;
    /* A scan is not atomic, so reused pids could form a cycle. The queue's size ends the walk even then. */
    for (size_t done = 0, queued = 1; done < queued; done++)
        for (size_t i = first_child(processes, queue[done]);
             i < processes->count && processes->items[i].parent == queue[done]; i++)
            if (visit(&processes->items[i], context) && queued <= processes->count)
                queue[queued++] = processes->items[i].pid;
    free(queue);
}
