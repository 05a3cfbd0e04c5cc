/* heddle-rm: the ResourceManager. */
#include <malloc.h>
#include <sched.h>

#include "common/clock.h"
#include "common/daemon.h"
#include "common/log.h"
#include "rm/server/server.h"

enum { DEFAULT_FRONTS_MAX = 8, FRONTS_MAX = 256 };

static int default_front_count(void)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    return MAX(MIN(count / 2, DEFAULT_FRONTS_MAX), 2);
}

static int read_server_options(struct config *config, struct server_options *options, struct error *err)
{
    int64_t fronts;
    int rc = config_int(config, "heddle.resourcemanager.io-threads", default_front_count(), 1, FRONTS_MAX,
                        &fronts, err);
    if (rc < 0 || (rc = loop_backend_from_config(config, &options->backend, err)) < 0)
        return rc;
    options->front_count = (int)fronts;
    rc = config_int(config, "heddle.resourcemanager.heartbeat-batch-ms", 5, 0, 100,
                    &options->heartbeat_batch_ms, err);
    if (rc < 0)
        return rc;
    return rpc_limits_from_config(config, &options->limits, err);
}

static int listen_for(struct config *config, enum rm_service service, struct error *err)
{
    struct endpoint endpoint;
    int rc = endpoint_of_rm(config, service, &endpoint, err);
    if (rc < 0 ||
        (rc = endpoint_apply_bind_host(config, "yarn.resourcemanager.bind-host", &endpoint, err)) < 0)
        return rc;
    int fd = rpc_listen(&endpoint, err);
    if (fd < 0)
        error_prefix(err, "%s", rm_service_addresses[service].key);
    else
        log_info("Listening on %s (%s)", endpoint_text(&endpoint).text, rm_service_addresses[service].key);
    return fd;
}

static void warn_of_scheduler_files(const char *conf_dir)
{
    static const char *const names[] = {"capacity-scheduler.xml", "fair-scheduler.xml"};
    for (size_t i = 0; conf_dir && i < ARRAY_LEN(names); i++) {
        AUTO_BUF struct buf path = {0};
        buf_printf(&path, "%s/%s", conf_dir, names[i]);
        if (access(buf_text(&path), F_OK) == 0)
            log_warn("%s: Heddle does not act on this file, and runs one queue, root.default",
                     buf_text(&path));
    }
}

static void on_ready(const char *backend)
{
    log_info("The ResourceManager (Heddle " HEDDLE_VERSION ") is ready, on %s", backend);
}

static int run(struct config *config, const char *conf_dir, struct server_options *options, struct error *err)
{
    AUTO_CLOSE int stop_fd = daemon_stop_signals();
    if (stop_fd < 0)
        return error_sys(err, stop_fd, "watching for signals");
    struct settings settings;
    int rc = settings_read(config, &settings, err);
    if (rc < 0 || (rc = read_server_options(config, options, err)) < 0)
        return rc;
    options->heartbeat_ms = settings.heartbeat_ms;
    for (unsigned service = 0; service < RM_SERVICE_COUNT; service++)
        if ((options->listen_fds[service] = listen_for(config, service, err)) < 0)
            return options->listen_fds[service];
    daemon_warn_unread(DAEMON_RM, config);
    warn_of_scheduler_files(conf_dir);

    struct core *core;
    rc = core_new(&settings, master_key_generate, (struct instant){clock_monotonic_ms(), clock_wall_ms()},
                  &core, err);
    if (rc < 0)
        return rc;
    rc = server_run(core, options, stop_fd, on_ready, err);
    core_free(core);
    return rc;
}

int main(int argc, char **argv)
{
    const char *conf_dir;
    struct config *config = daemon_start(DAEMON_RM, argc, argv, &conf_dir);
    /* Setting either stops glibc from raising both after each large free, and then never giving memory back.
     */
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    struct server_options options = {0};
    struct error err;
    int rc = run(config, conf_dir, &options, &err);
    if (rc < 0)
        fprintf(stderr, "heddle-rm: %s\n", err.text);
    else
        log_info("The ResourceManager has stopped");
    config_free(config);
    return rc < 0;
}
