#include "perf/load/options.h"

#include <arpa/inet.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <string.h>

enum { DAY_MS = 86400000 };

static const char usage[] =
    "Usage: heddle-load --conf DIR [OPTION]... --phase SPEC...\n"
    "   or: heddle-load --conf DIR [--timeout-ms N] [--allow-remote] --script FILE\n"
    "Plays many NodeManagers and ApplicationMasters against a ResourceManager, Heddle's or stock\n"
    "YARN's, that has no other nodes. Prints a line of JSON for each stage; the last is the report.\n"
    "\n"
    "  --conf DIR                 where yarn-site.xml names the addresses and the heartbeat interval\n"
    "  --phase SPEC               a stretch of steady load; repeat it for more. SPEC is KEY=VALUE,...\n"
    "      name=TEXT              its name in the report (steady)\n"
    "      ms=N                   its length (10000)\n"
    "      asks=N                 asks a second, over all applications (50)\n"
    "      poll=spark|MS          how an unmet ask is polled (spark: after 200 ms, doubling to 3 s)\n"
    "      heartbeat=stock|short  as a stock NodeManager's, or in Heddle's shorter form (stock)\n"
    "  --script FILE              play these steps instead, and report who holds what\n"
    "  --nodes N                  (100)\n"
    "  --node-mb N                (131072)\n"
    "  --node-vcores N            (32)\n"
    "  --containers-per-node N    on average; these run from start to end (16)\n"
    "  --container-mb N           (4096)\n"
    "  --container-vcores N       (1)\n"
    "  --apps N                   applications that hold those containers and take turns to ask (10)\n"
    "  --blocked-apps N           further applications, whose asks cannot be met (0)\n"
    "  --queues NAME,...          applications are dealt out to these (default)\n"
    "  --ask-size N               containers in each ask (1)\n"
    "  --task-ms N                how long those run (2000)\n"
    "  --rm-pid PID               report this process's CPU time and resident memory\n"
    "  --timeout-ms N             limit for each call, and each stage but the phases (120000)\n"
    "  --skip-teardown            leave the applications and nodes registered\n"
    "  --allow-remote             accept addresses that are not loopback\n"
    "\n"
    "Example:\n"
    "  heddle up --dir /tmp/cluster --nodes 0\n"
    "  heddle-load --conf /tmp/cluster/conf --nodes 2000 --apps 100 --phase ms=5000,poll=1\n";

static int parse_number(const char *what, const char *text, int64_t min, int64_t max, int64_t *number,
                        struct error *err)
{
    char *end;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || value < min || value > max)
        return error_set(err, -EINVAL, "%s is \"%s\": expected a whole number from %" PRId64 " to %" PRId64,
                         what, text, min, max);
    *number = value;
    return 0;
}

static int set_phase_key(struct phase *phase, const char *key, const char *value, struct error *err)
{
    if (strcmp(key, "ms") == 0)
        return parse_number(key, value, 1, DAY_MS, &phase->ms, err);
    if (strcmp(key, "asks") == 0)
        return parse_number(key, value, 0, 1000000, &phase->asks_per_second, err);
    if (strcmp(key, "poll") == 0 && strcmp(value, "spark") != 0)
        return parse_number("poll, unless \"spark\",", value, 1, 3000, &phase->poll_ms, err);

    if (strcmp(key, "poll") == 0) {
        phase->poll_ms = POLL_AS_SPARK;
    } else if (strcmp(key, "name") == 0) {
        if (!*value || value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
            return error_set(err, -EINVAL, "name is \"%s\": expected small letters, digits, - and _", value);
        phase->name = value;
    } else if (strcmp(key, "heartbeat") == 0) {
        phase->short_heartbeats = strcmp(value, "short") == 0;
        if (!phase->short_heartbeats && strcmp(value, "stock") != 0)
            return error_set(err, -EINVAL, "heartbeat is \"%s\": expected stock or short", value);
    } else {
        return error_set(err, -EINVAL, "\"%s\" is not one of name, ms, asks, poll and heartbeat", key);
    }
    return 0;
}

static int add_phase(struct options *options, char *spec, struct error *err)
{
    if (options->phase_count == PHASES_MAX)
        return error_set(err, -EINVAL, "there can be at most %d", PHASES_MAX);
    struct phase *phase = &options->phases[options->phase_count++];
    *phase = (struct phase){.name = "steady", .ms = 10000, .asks_per_second = 50};
    for (char *value; (value = strsep(&spec, ","));) {
        const char *key = strsep(&value, "=");
        int rc = value ? set_phase_key(phase, key, value, err)
                       : error_set(err, -EINVAL, "\"%s\" is not KEY=VALUE", key);
        if (rc < 0)
            return rc;
    }
    return 0;
}

/* Names are not looked up, so only this one counts. */
static bool is_loopback(const char *host)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == 127;
    return strcmp(host, "localhost") == 0 || strcmp(host, "::1") == 0;
}

static int read_cluster(struct options *options, const char *dir, bool allow_remote, struct error *err)
{
    int rc = config_load_dir(options->config, dir, err);
    if (rc < 0)
        return rc;
    for (enum rm_service service = 0; service <= RM_SERVICE_TRACKER; service++) {
        const char *key = rm_service_addresses[service].key;
        /* Without this, a mistyped folder would aim the load at whatever has YARN's usual ports. */
        if (!config_has(options->config, key) &&
            !config_has(options->config, "yarn.resourcemanager.hostname"))
            return error_set(err, -EINVAL, "%s sets neither %s nor yarn.resourcemanager.hostname", dir, key);
        rc = endpoint_of_rm(options->config, service, &options->rm[service], err);
        if (rc < 0)
            return rc;
        if (!allow_remote && !is_loopback(options->rm[service].host))
            return error_set(err, -EPERM,
                             "%s is %s, which is not loopback. Fake nodes would swallow the containers of "
                             "real jobs; if this cluster is meant for that, pass --allow-remote",
                             key, endpoint_text(&options->rm[service]).text);
    }
    rc = config_string(options->config, "user.name", "nobody", &options->user, err);
    if (rc < 0)
        return rc;
    return config_int(options->config, "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 1000, 1,
                      DAY_MS, &options->heartbeat_ms, err);
}

static int read_queues(struct options *options, const char *names, struct error *err)
{
    int rc = config_set(options->config, "queues", names, "--queues", err);
    if (rc == 0)
        rc = config_list(options->config, "queues", "", &options->queues, err);
    if (rc < 0)
        return rc;
    while (options->queues[options->queue_count])
        options->queue_count++;
    return options->queue_count ? 0 : error_set(err, -EINVAL, "--queues names no queue");
}

static int check_room(const struct options *options, struct error *err)
{
    struct resource wanted = {0};
    resource_add(&wanted, &options->container_size, MAX(options->containers_per_node, 1));
    if (resource_fits(&wanted, &options->node_size))
        return 0;
    return error_set(err, -EINVAL, "containers of %s in all do not fit on a node of %s",
                     resource_text(&resource_types_basic, &wanted).text,
                     resource_text(&resource_types_basic, &options->node_size).text);
}

/* The flags that matter only while the options are put together. */
struct words {
    const char *conf_dir, *queues;
    bool allow_remote;
};

static int parse_flags(struct options *o, struct words *words, int argc, char **argv, struct error *err)
{
    const struct number_flag {
        const char *name;
        int64_t *value;
        int64_t fallback, min, max;
    } numbers[] = {
        {"--nodes", &o->nodes, 100, 1, NODES_MAX},
        {"--node-mb", &o->node_size.amount[RESOURCE_MEMORY], 131072, 1, INT32_MAX},
        {"--node-vcores", &o->node_size.amount[RESOURCE_VCORES], 32, 1, INT32_MAX},
        {"--containers-per-node", &o->containers_per_node, 16, 0, 1000},
        {"--container-mb", &o->container_size.amount[RESOURCE_MEMORY], 4096, 1, INT32_MAX},
        {"--container-vcores", &o->container_size.amount[RESOURCE_VCORES], 1, 1, INT32_MAX},
        {"--apps", &o->apps, 10, 1, 1000000},
        {"--blocked-apps", &o->blocked_apps, 0, 0, 1000000},
        {"--ask-size", &o->ask_size, 1, 1, 1000000},
        {"--task-ms", &o->task_ms, 2000, 0, DAY_MS},
        {"--rm-pid", &o->rm_pid, 0, 1, INT32_MAX},
        {"--timeout-ms", &o->timeout_ms, 120000, 1, DAY_MS},
    };
    struct option flags[ARRAY_LEN(numbers) + 8] = {
        [ARRAY_LEN(numbers)] = {"conf", required_argument, NULL, 'c'},
        {"phase", required_argument, NULL, 'p'},
        {"queues", required_argument, NULL, 'q'},
        {"script", required_argument, NULL, 'f'},
        {"skip-teardown", no_argument, NULL, 's'},
        {"allow-remote", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
    };
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        flags[i] = (struct option){numbers[i].name + 2, required_argument, NULL, 'n'};
        *numbers[i].value = numbers[i].fallback;
    }

    int rc = 0;
    const char *load_flag = NULL; /* One that only phases heed. */
    for (int flag, at; rc == 0 && (flag = getopt_long(argc, argv, ":", flags, &at)) != -1;) {
        if (strchr("pqs", flag) || (flag == 'n' && numbers[at].value != &o->timeout_ms))
            load_flag = flags[at].name;
        if (flag == 'n')
            rc = parse_number(numbers[at].name, optarg, numbers[at].min, numbers[at].max, numbers[at].value,
                              err);
        else if (flag == 'c')
            words->conf_dir = optarg;
        else if (flag == 'q')
            words->queues = optarg;
        else if (flag == 'f')
            o->script = optarg;
        else if (flag == 'r')
            words->allow_remote = true;
        else if (flag == 's')
            o->skip_teardown = true;
        else if (flag == 'h')
            rc = 1;
        else if (flag != 'p')
            rc = error_set(err, -EINVAL, "%s %s; see --help", argv[optind - 1],
                           flag == ':' ? "needs a value" : "is not an option");
        else if ((rc = add_phase(o, optarg, err)) < 0)
            error_prefix(err, "--phase");
    }
    if (rc == 0 && o->script && load_flag)
        return error_set(err, -EINVAL, "--%s does not go with --script; see --help", load_flag);
    if (rc == 0 && optind < argc)
        return error_set(err, -EINVAL, "%s is not an option; see --help", argv[optind]);
    return rc;
}

int options_parse(struct options *options, int argc, char **argv, struct error *err)
{
    *options = (struct options){.config = config_new()};
    if (!options->config)
        return error_set(err, -ENOMEM, "out of memory");
    struct words words = {.queues = "default"};
    int rc = parse_flags(options, &words, argc, argv, err);
    if (rc > 0)
        fputs(usage, stdout);
    if (rc != 0)
        return rc;
    if (!words.conf_dir || (options->phase_count == 0 && !options->script))
        return error_set(err, -EINVAL, "--conf and --phase are needed, or --conf and --script; see --help");
    rc = check_room(options, err);
    if (rc == 0)
        rc = read_cluster(options, words.conf_dir, words.allow_remote, err);
    return rc < 0 ? rc : read_queues(options, words.queues, err);
}

void options_fini(struct options *options)
{
    config_free(options->config);
}
