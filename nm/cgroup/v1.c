/* Hosts whose controllers are on v1 hierarchies. Where a cgroup2 hierarchy is mounted beside them, each
 * container gets a directory there too, for its CPU time, for BPF and for cgroup.kill. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "nm/cgroup/backend.h"

enum { SHARES_PER_VCORE = 1024, MAX_SHARES = 262144 };

static int use(struct cgroups *cgroups, enum tree tree, const char *controller, struct error *err)
{
    int rc = hierarchy_find(controller, &cgroups->trees[tree].hierarchy, err);
    return rc < 0 ? rc : cgroups_use_tree(cgroups, tree, err);
}

static bool use_if_possible(struct cgroups *cgroups, enum tree tree, const char *controller,
                            const char *limit)
{
    struct error err;
    int rc = use(cgroups, tree, controller, &err);
    if (rc < 0)
        cgroups_note_shortfall(cgroups, limit, err.text);
    return rc == 0;
}

static int prepare(struct cgroups *cgroups, UNUSED pid_t partner, struct error *err)
{
    int rc = use(cgroups, TREE_MEMORY, "memory", err);
    if (rc == 0 && use(cgroups, TREE_UNIFIED, NULL, NULL) < 0)
        rc = use(cgroups, TREE_CPUACCT, "cpuacct", err);
    if (rc < 0)
        return rc;
    cgroups->limits_cpu = use_if_possible(cgroups, TREE_CPU, "cpu", "CPU weights");
    cgroups->limits_pids = use_if_possible(cgroups, TREE_PIDS, "pids", "process limits");
    return 0;
}

static int create_memory(const struct cgroups *cgroups, const char *name, int64_t bytes, struct error *err)
{
    struct cgroup_settings settings = {0};
    cgroup_settings_add(&settings, "memory", "memory.limit_in_bytes", "%" PRId64, bytes ?: -1);
    if (bytes && faccessat(cgroups->parent.memory_fd, "memory.memsw.limit_in_bytes", F_OK, 0) == 0)
        cgroup_settings_add(&settings, "memory", "memory.memsw.limit_in_bytes", "%" PRId64, bytes);
    if (bytes) {
        /* Without swap accounting this alone keeps a container at its limit from swapping. */
        cgroup_settings_add(&settings, "memory", "memory.swappiness", "0");
        /* A disabled killer is inherited, and would leave the container hanging at its limit. */
        if (cgroup_file_sum(cgroups->parent.memory_fd, "memory.oom_control", CGROUP_KEYS("oom_kill_disable")))
            cgroup_settings_add(&settings, "memory", "memory.oom_control", "0");
    }
    return cgroup_settings_apply(&settings, cgroups, TREE_MEMORY, name, true, err);
}

static int create_cpu(const struct cgroups *cgroups, const char *name, const struct cgroup_limits *limits,
                      struct error *err)
{
    struct cgroup_settings settings = {0};
    int64_t shares = MIN(limits->vcores * SHARES_PER_VCORE, MAX_SHARES);
    cgroup_settings_add(&settings, "cpu", "cpu.shares", "%" PRId64, shares);
    if (limits->cpu_quota_millicores) {
        cgroup_settings_add(&settings, "cpu", "cpu.cfs_period_us", "%d", CPU_PERIOD_US);
        cgroup_settings_add(&settings, "cpu", "cpu.cfs_quota_us", "%" PRId64, cpu_quota_us(limits));
    }
    return cgroup_settings_apply(&settings, cgroups, TREE_CPU, name, true, err);
}

static int create_pids(const struct cgroups *cgroups, const char *name, int64_t pids, struct error *err)
{
    struct cgroup_settings settings = {0};
    if (pids)
        cgroup_settings_add(&settings, "pids", "pids.max", "%" PRId64, pids);
    else
        cgroup_settings_add(&settings, "pids", "pids.max", "max");
    return cgroup_settings_apply(&settings, cgroups, TREE_PIDS, name, true, err);
}

static int create(const struct cgroups *cgroups, const char *name, const struct cgroup_limits *limits,
                  struct error *err)
{
    enum tree accounting = cgroups->parent.unified_fd >= 0 ? TREE_UNIFIED : TREE_CPUACCT;
    if (mkdirat(cgroups->trees[accounting].parent_fd, name, 0755) < 0)
        return error_sys(err, -errno, "make the cgroup %s/%s/%s", cgroups->trees[accounting].hierarchy.own,
                         cgroups->parent.name, name);
    int rc = create_memory(cgroups, name, limits->memory_bytes, err);
    if (rc == 0 && cgroups->limits_cpu)
        rc = create_cpu(cgroups, name, limits, err);
    if (rc == 0 && cgroups->limits_pids)
        rc = create_pids(cgroups, name, limits->pids, err);
    return rc;
}

static uint64_t cpu_ns(const struct cgroups *cgroups, const struct group *group)
{
    if (group->unified_fd >= 0)
        return cgroup_file_sum(group->unified_fd, "cpu.stat", CGROUP_KEYS("usage_usec")) * 1000;
    char file[CGROUP_NAME_BYTES + sizeof("/cpuacct.usage")];
    snprintf(file, sizeof(file), "%s/cpuacct.usage", group->name);
    return cgroup_file_number(cgroups->trees[TREE_CPUACCT].parent_fd, file);
}

static struct group_usage usage(const struct cgroups *cgroups, const struct group *group)
{
    return (struct group_usage){
        .cpu_ns = cpu_ns(cgroups, group),
        .memory_bytes = cgroup_file_number(group->memory_fd, "memory.usage_in_bytes"),
        .peak_memory_bytes = cgroup_file_number(group->memory_fd, "memory.max_usage_in_bytes"),
    };
}

static uint64_t reclaimable_bytes(int memory_fd)
{
    return cgroup_file_sum(memory_fd, "memory.stat", CGROUP_KEYS("total_active_file", "total_inactive_file"));
}

static uint64_t oom_kills(int memory_fd)
{
    return cgroup_file_sum(memory_fd, "memory.oom_control", CGROUP_KEYS("oom_kill"));
}

const struct cgroup_backend cgroup_v1 = {"v1", prepare, NULL, create, usage, reclaimable_bytes, oom_kills};
