#include "perf/load/report.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"

static const char *const counter_names[COUNTERS] = {
    [COUNT_HEARTBEATS] = "heartbeats",
    [COUNT_EXTRA_HEARTBEATS] = "extra_heartbeats",
    [COUNT_SKIPPED_HEARTBEATS] = "skipped_heartbeats",
    [COUNT_HEARTBEAT_BYTES] = "heartbeat_bytes",
    [COUNT_STATUSES] = "container_statuses",
    [COUNT_ALLOCATES] = "allocates",
    [COUNT_ASKS] = "asks",
    [COUNT_UNMET_ASKS] = "unmet_asks",
    [COUNT_LISTED] = "listed",
    [COUNT_GRANTED] = "granted",
    [COUNT_COMPLETED] = "completed",
    [COUNT_CLEANED_UP] = "cleaned_up",
};

static const char *const latency_names[LATENCIES] = {
    [LATENCY_HEARTBEAT] = "heartbeat_ns", [LATENCY_ALLOCATE] = "allocate_ns",
    [LATENCY_GRANT] = "ask_to_grant_ns",  [LATENCY_LATENESS] = "lateness_ns",
    [LATENCY_LISTING] = "listing_ns",
};

/* User and system time of all threads, those that have exited included. Zero means this process. */
static int read_cpu(pid_t pid, int64_t *cpu_ns)
{
    clockid_t clock;
    struct timespec used;
    int rc = clock_getcpuclockid(pid, &clock);
    if (rc != 0)
        return -rc;
    if (clock_gettime(clock, &used) < 0)
        return -errno;
    *cpu_ns = used.tv_sec * NS_PER_SECOND + used.tv_nsec;
    return 0;
}

static int read_resident(pid_t pid, int64_t *bytes)
{
    char path[32], line[128];
    snprintf(path, sizeof(path), "/proc/%d/statm", pid);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (!file)
        return -errno;
    const char *second = fgets(line, sizeof(line), file) ? strchr(line, ' ') : NULL;
    if (!second)
        return -ENODATA;
    *bytes = strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE);
    return 0;
}

struct sample report_sample(struct run *run)
{
    pid_t rm = (pid_t)run->options->rm_pid;
    struct sample sample = {.at_ns = clock_monotonic_ns()};
    int rc = read_cpu(0, &sample.own_cpu_ns);
    if (rc == 0 && rm)
        rc = read_cpu(rm, &sample.rm_cpu_ns);
    if (rc == 0 && rm)
        rc = read_resident(rm, &sample.rm_resident_bytes);
    if (rc < 0)
        run_fail(run, "measure process %d: %s", rm ? rm : getpid(), strerror(-rc));
    return sample;
}

/* Takes both. Without memory for either, the result is NULL, which travels up to report_line. */
static json_t *with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

void report_line(struct run *run, json_t *line)
{
    if (!line)
        run_fail(run, "out of memory");
    else if (json_dumpf(line, stdout, 0) < 0 || putchar('\n') < 0 || fflush(stdout) != 0)
        run_fail(run, "write to standard output: %s", strerror(errno));
    json_decref(line);
}

static json_t *histogram_json(const struct histogram *histogram)
{
    static const struct {
        const char *name;
        double fraction;
    } quantiles[] = {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};
    json_t *json = with(json_object(), "count", json_integer((json_int_t)histogram->count));
    for (size_t i = 0; histogram->count > 0 && i < ARRAY_LEN(quantiles); i++)
        json = with(json, quantiles[i].name,
                    json_integer((json_int_t)histogram_quantile(histogram, quantiles[i].fraction)));
    return json;
}

static json_t *with_tally(json_t *json, const struct tally *tally)
{
    for (int i = 0; i < COUNTERS; i++)
        json = with(json, counter_names[i], json_integer((json_int_t)tally->counts[i]));
    for (int i = 0; i < LATENCIES; i++)
        json = with(json, latency_names[i], histogram_json(&tally->latencies[i]));
    return json;
}

static json_t *stretch_json(const struct options *options, const char *name, const struct sample *start,
                            const struct sample *end)
{
    json_t *json = with(json_object(), "name", json_string(name));
    json = with(json, "elapsed_ns", json_integer(end->at_ns - start->at_ns));
    json = with(json, "generator_cpu_ns", json_integer(end->own_cpu_ns - start->own_cpu_ns));
    if (options->rm_pid) {
        json = with(json, "rm_cpu_ns", json_integer(end->rm_cpu_ns - start->rm_cpu_ns));
        json = with(json, "rm_resident_bytes", json_integer(end->rm_resident_bytes));
    }
    return json;
}

void report_add_stage(struct run *run, json_t *stages, const struct stage_record *record)
{
    json_t *json = stretch_json(run->options, record->name, &record->start, &record->end);
    if (json_array_append_new(stages, with(json, "remaining", json_integer(record->remaining))) < 0)
        run_fail(run, "out of memory");
}

static json_t *phase_json(const struct options *options, const struct phase *phase,
                          const struct phase_record *record)
{
    json_t *json = stretch_json(options, phase->name, &record->start, &record->end);
    json = with(json, "wanted", json_integer(record->masters.wanted));
    json = with(json, "tasks", json_integer(record->masters.tasks));
    json = with(json, "containers", json_integer(record->nodes.containers));
    json = with(json, "fewest_on_a_node", json_integer(record->nodes.fewest));
    json = with(json, "most_on_a_node", json_integer(record->nodes.most));
    return with_tally(json, &record->tally);
}

void report_stage(struct run *run, const char *stage, const struct phase *phase)
{
    json_t *line = with(json_object(), "stage", json_string(stage));
    if (run->options->step)
        line = with(line, "node_port", json_integer(run->node_port));
    report_line(run, phase ? with(line, "name", json_string(phase->name)) : line);
}

void report_result(struct run *run, json_t *stages, const struct phase_record *phases,
                   const struct tally *total)
{
    const struct options *options = run->options;
    json_t *list = json_array();
    for (size_t i = 0; list && i < options->phase_count; i++) {
        if (json_array_append_new(list, phase_json(options, &options->phases[i], &phases[i])) < 0) {
            json_decref(list);
            list = NULL;
        }
    }
    json_t *line = with(json_object(), "stage", json_string("done"));
    line = with(line, "io", json_string(loop_backend_name(run->loop)));
    line = with(line, "node_connections", json_integer(options->node_connections));
    line = with(line, "stages", json_incref(stages));
    line = with(line, "phases", list);
    report_line(run, with(line, "total", with_tally(json_object(), total)));
}
