#include "nm/launcher/meter.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

#include "bpf/usage_probe.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/table.h"

#define SPLIT_LIFE_NS INT64_C(10000000000)

static void note_fallback(struct launcher_features *features, const char *what, const char *reason)
{
    snprintf(features->fallbacks[features->fallback_count++], FALLBACK_BYTES, "%s: %.520s", what, reason);
}

static struct probe_target target_of(const struct group *group)
{
    return (struct probe_target){group->unified_fd, group->memory_fd};
}

static int start_cgroups(struct meter *meter, pid_t daemon, struct error *err)
{
    /* No two live NodeManagers share a local folder, and a restarted one finds what its last run left. */
    char name[CGROUP_NAME_BYTES];
    snprintf(name, sizeof(name), "heddle-nm-%016" PRIx64, hash_string(meter->settings->local_dirs.paths[0]));
    return cgroups_new(name, daemon, &meter->cgroups, err);
}

static int start_probe(struct meter *meter, struct error *err)
{
    const struct group *parent = cgroups_parent(meter->cgroups);
    if (parent->unified_fd < 0)
        return error_set(err, -ENOENT, "no cgroup2 hierarchy is mounted");
    return usage_probe_new(target_of(parent), &meter->probe, err);
}

void meter_init(struct meter *meter, const struct nm_settings *settings, pid_t daemon,
                struct launcher_features *features)
{
    enum usage_source wanted = settings->usage_source;
    struct error err = {-EINVAL, "heddle.nodemanager.usage-source says so"};
    meter->settings = settings;
    features->source = USAGE_PROC;
    if (wanted != USAGE_PROC && start_cgroups(meter, daemon, &err) == 0)
        features->source = wanted != USAGE_CGROUP && start_probe(meter, &err) == 0 ? USAGE_BPF : USAGE_CGROUP;
    snprintf(features->cgroups, sizeof(features->cgroups), "%s",
             meter->cgroups ? cgroups_version(meter->cgroups) : "none");

    if (wanted != USAGE_NONE && wanted != features->source) {
        features->failure = err;
        error_prefix(&features->failure, "heddle.nodemanager.usage-source is %s", usage_source_name(wanted));
    } else if (features->source == USAGE_PROC) {
        note_fallback(features, "no cgroups, so /proc is polled and only memory is limited", err.text);
    } else if (features->source == USAGE_CGROUP) {
        note_fallback(features, "no BPF, so cgroup files are read", err.text);
    } else if (meter_kills_fd(meter) < 0) {
        note_fallback(features, "out-of-memory victims are not named",
                      "this kernel's mark_victim is too old");
    }
    if (meter->cgroups && *cgroups_shortfall(meter->cgroups))
        note_fallback(features, "some limits are missing", cgroups_shortfall(meter->cgroups));
    int64_t cap = settings->cpu.is_capped ? settings->cpu.millicores : 0;
    if (meter->cgroups && cgroups_cap_cpu(meter->cgroups, cap, &err) < 0)
        note_fallback(features, "percentage-physical-cpu-limit is not enforced", err.text);
}

void meter_fini(struct meter *meter)
{
    usage_probe_free(meter->probe);
    cgroups_free(meter->cgroups);
    processes_fini(&meter->processes);
}

int meter_kills_fd(const struct meter *meter)
{
    return meter->probe ? usage_probe_kills_fd(meter->probe) : -1;
}

void meter_clear_kills(struct meter *meter)
{
    usage_probe_clear_kills(meter->probe);
}

static struct cgroup_limits limits_for(const struct nm_settings *settings,
                                       const struct launcher_request *request)
{
    int64_t vcores = MAX(request->vcores, 1); /* With no CPU at all it could not even exit. */
    int64_t node_vcores = settings->capacity.amount[RESOURCE_VCORES];
    bool has_quota = settings->strict_cpu && vcores < node_vcores;
    return (struct cgroup_limits){
        .memory_bytes = settings->limit_memory ? request->memory_mb << 20 : 0,
        .cpu_quota_millicores = has_quota ? MAX(vcores * settings->cpu.millicores / node_vcores, 1) : 0,
        .pids = settings->pids_limit,
        .vcores = vcores,
    };
}

void gauge_resize(struct meter *meter, struct gauge *gauge, const struct launcher_request *request)
{
    struct cgroup_limits limits = limits_for(meter->settings, request);
    struct error err;
    gauge->limit_bytes = (uint64_t)limits.memory_bytes;
    int rc = meter->cgroups ? group_resize(meter->cgroups, &gauge->group, &limits, &err) : 0;
    if (rc == -EBUSY) {
        gauge_sample(meter, gauge);
        gauge->memory_kill = (struct memory_kill){.happened = true, .by_shrinking = true};
    } else if (rc < 0) {
        log_warn("Cannot resize a container: %s", err.text);
    }
}

int gauge_init(struct meter *meter, struct gauge *gauge, const struct launcher_request *request,
               struct error *err)
{
    struct cgroup_limits limits = limits_for(meter->settings, request);
    *gauge =
        (struct gauge){.limit_bytes = (uint64_t)limits.memory_bytes, .slot = -1, .sample.tag = request->tag};
    if (!meter->cgroups)
        return 0;
    int rc =
        group_create(meter->cgroups, container_id_text(request->container).text, &limits, &gauge->group, err);
    if (rc < 0 || !meter->probe)
        return rc;
    gauge->slot = usage_probe_add(meter->probe, target_of(&gauge->group));
    if (gauge->slot >= 0)
        return 0;
    group_remove(meter->cgroups, &gauge->group);
    return error_sys(err, gauge->slot, "register the container with BPF");
}

int gauge_fini(struct meter *meter, struct gauge *gauge)
{
    if (gauge->slot >= 0)
        usage_probe_remove(meter->probe, target_of(&gauge->group), gauge->slot);
    gauge->slot = -1;
    return meter->cgroups ? group_remove(meter->cgroups, &gauge->group) : 0;
}

void meter_refresh(struct meter *meter)
{
    if (meter->probe)
        meter->probe_is_current = usage_probe_refresh_all(meter->probe) == 0;
    processes_fini(&meter->processes);
    if (!meter->cgroups)
        processes_scan(&meter->processes);
}

static void record(struct gauge *gauge, struct group_usage usage)
{
    struct sample *sample = &gauge->sample;
    sample->at_ns = clock_monotonic_ns();
    sample->cpu_ns = MAX(sample->cpu_ns, usage.cpu_ns);
    sample->memory_bytes = usage.memory_bytes;
    sample->peak_memory_bytes =
        MAX(sample->peak_memory_bytes, MAX(usage.peak_memory_bytes, usage.memory_bytes));
}

static void read_counters(struct meter *meter, struct gauge *gauge)
{
    if (!meter->probe_is_current) {
        record(gauge, group_usage(meter->cgroups, &gauge->group));
        return;
    }
    struct probe_reading reading = usage_probe_read(meter->probe, gauge->slot);
    record(gauge, (struct group_usage){reading.cpu_ns, reading.memory_bytes, reading.peak_memory_bytes});
    /* The kernel also marks a process that is exiting anyway, but counts only those that it kills. */
    if (reading.victim_pid && group_oom_kills(meter->cgroups, &gauge->group) > 0) {
        gauge->memory_kill = (struct memory_kill){.happened = true, .victim_pid = reading.victim_pid};
        memcpy(gauge->memory_kill.victim_name, reading.victim_name, sizeof(reading.victim_name));
    }
}

/* memory.stat costs more than all the rest, so it is read only when the charge has moved by a thirty-second,
 * or sits near the limit, where the kind of memory changes and the amount does not, or after ten seconds. */
static void split_memory(struct meter *meter, struct gauge *gauge)
{
    struct sample *sample = &gauge->sample;
    uint64_t now = sample->memory_bytes, then = gauge->split_memory_bytes, step = then / 32;
    bool is_full = gauge->limit_bytes && now + step >= gauge->limit_bytes;
    if (!is_full && now <= then + step && now >= then - step &&
        sample->at_ns - gauge->split_at_ns < SPLIT_LIFE_NS)
        return;
    uint64_t reclaimable = group_reclaimable_bytes(meter->cgroups, &gauge->group);
    sample->unreclaimable_bytes = now - MIN(now, reclaimable);
    gauge->split_memory_bytes = now;
    gauge->split_at_ns = sample->at_ns;
}

struct tally {
    struct group_usage usage;
    bool proportional;
    const struct process *largest;
};

static bool add_process(const struct process *process, void *context)
{
    struct tally *tally = context;
    tally->usage.cpu_ns += process->own_cpu_ns + process->reaped_cpu_ns;
    tally->usage.memory_bytes +=
        tally->proportional ? process_proportional_bytes(process) : process->resident_bytes;
    if (!tally->largest || process->resident_bytes > tally->largest->resident_bytes)
        tally->largest = process;
    return true;
}

static void poll_processes(struct meter *meter, struct gauge *gauge)
{
    struct tally tally = {0};
    uint64_t limit = gauge->limit_bytes ?: UINT64_MAX;
    processes_walk(&meter->processes, gauge->supervisor, add_process, &tally);
    if (tally.usage.memory_bytes >
        limit) { /* Perhaps only because pages are counted once for each process. */
        tally = (struct tally){.proportional = true};
        processes_walk(&meter->processes, gauge->supervisor, add_process, &tally);
    }
    struct process supervisor;
    if (process_read(gauge->supervisor, &supervisor))
        tally.usage.cpu_ns += supervisor.reaped_cpu_ns;
    record(gauge, tally.usage);
    gauge->sample.unreclaimable_bytes = tally.usage.memory_bytes;

    /* Between vfork and exec a process counts twice, so up to twice the limit takes a second sample. */
    bool is_over = tally.usage.memory_bytes > limit;
    if (is_over && tally.largest && (gauge->was_over_limit || tally.usage.memory_bytes / 2 > limit)) {
        gauge->memory_kill = (struct memory_kill){.happened = true, .victim_pid = tally.largest->pid};
        memcpy(gauge->memory_kill.victim_name, tally.largest->name, sizeof(tally.largest->name));
    }
    gauge->was_over_limit = is_over;
}

void gauge_sample(struct meter *meter, struct gauge *gauge)
{
    if (!meter->cgroups) {
        poll_processes(meter, gauge);
        return;
    }
    read_counters(meter, gauge);
    split_memory(meter, gauge);
    if (meter_kills_fd(meter) < 0 && group_oom_kills(meter->cgroups, &gauge->group) > 0)
        gauge->memory_kill.happened = true;
}

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_usec * 1000;
}

void gauge_sample_last(struct meter *meter, struct gauge *gauge, const struct rusage *reaped)
{
    gauge->sample.unreclaimable_bytes = 0;
    if (!meter->cgroups) {
        record(gauge,
               (struct group_usage){.cpu_ns = timeval_ns(reaped->ru_utime) + timeval_ns(reaped->ru_stime),
                                    .peak_memory_bytes = (uint64_t)reaped->ru_maxrss * 1024});
        return;
    }
    meter->probe_is_current =
        meter->probe && usage_probe_refresh(meter->probe, target_of(&gauge->group)) == 0;
    read_counters(meter, gauge);
    if (group_oom_kills(meter->cgroups, &gauge->group) > 0)
        gauge->memory_kill.happened = true;
}
