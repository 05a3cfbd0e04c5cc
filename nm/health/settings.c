#include "nm/health/settings.h"

#include <errno.h>
#include <string.h>

#include "common/log.h"

#define DISKS "yarn.nodemanager.disk-health-checker."
#define SCRIPTS "yarn.nodemanager.health-checker."
#define VALIDATOR_KEY "yarn.nodemanager.disk-validator"
#define RETURN_PERCENT_KEY DISKS "disk-utilization-watermark-low-per-disk-percentage"
#define RETURN_FREE_KEY DISKS "min-free-space-per-disk-watermark-high-mb"

static int read_limits(struct config *config, struct disk_settings *disks, struct error *err)
{
    int rc = config_double(config, DISKS "max-disk-utilization-per-disk-percentage", 90, 0, 1e9,
                           &disks->max_percent, err);
    if (rc == 0)
        rc = config_double(config, RETURN_PERCENT_KEY, disks->max_percent, 0, 1e9, &disks->return_percent,
                           err);
    if (rc == 0)
        rc = config_int(config, DISKS "min-free-space-per-disk-mb", 0, INT64_MIN, INT64_MAX,
                        &disks->min_free_mb, err);
    if (rc == 0)
        rc = config_int(config, RETURN_FREE_KEY, disks->min_free_mb, INT64_MIN, INT64_MAX,
                        &disks->return_free_mb, err);
    if (rc == 0 && disks->return_percent > disks->max_percent)
        log_warn(RETURN_PERCENT_KEY " is above the limit, which takes its place");
    if (rc == 0 && disks->return_free_mb < disks->min_free_mb)
        log_warn(RETURN_FREE_KEY " is below the limit, which takes its place");
    disks->return_percent = MIN(disks->return_percent, disks->max_percent);
    disks->return_free_mb = MAX(disks->return_free_mb, disks->min_free_mb);
    if (rc == 0)
        rc = config_bool(config, DISKS "disk-utilization-threshold.enabled", true, &disks->limits_percent,
                         err);
    if (rc == 0)
        rc = config_bool(config, DISKS "disk-free-space-threshold.enabled", true, &disks->limits_free, err);
    return rc;
}

static int read_disks(struct config *config, struct disk_settings *disks, struct error *err)
{
    const char *validator;
    int rc = config_string(config, VALIDATOR_KEY, "basic", &validator, err);
    if (rc < 0)
        return rc;
    disks->writes = strcmp(validator, "read-write") == 0;
    if (!disks->writes && strcmp(validator, "basic") != 0)
        return config_reject(config, VALIDATOR_KEY, err, "expected basic or read-write");
    rc = config_bool(config, DISKS "enable", true, &disks->is_enabled, err);
    if (rc == 0)
        rc = config_int(config, DISKS "interval-ms", 120000, 1, INT64_MAX, &disks->interval_ms, err);
    if (rc == 0)
        rc = config_int(config, "heddle.nodemanager.disk-check-timeout-ms", 120000, 1, INT32_MAX,
                        &disks->timeout_ms, err);
    if (rc == 0)
        rc = config_double(config, DISKS "min-healthy-disks", 0.25, 0, 1, &disks->min_good_share, err);
    if (rc == 0)
        rc = read_limits(config, disks, err);
    return rc;
}

/* Zero, like an unset key, leaves the value that all scripts share. */
static int read_own_time(struct config *config, const char *key, int64_t *value_ms, struct error *err)
{
    int64_t own_ms;
    int rc = config_int(config, key, 0, 0, INT32_MAX, &own_ms, err);
    if (rc == 0 && own_ms > 0)
        *value_ms = own_ms;
    return rc;
}

static size_t count_items(const char *const *items)
{
    size_t count = 0;
    while (items[count])
        count++;
    return count;
}

/* Leaves `argv` NULL if there is nothing to run. */
static int read_script(struct config *config, const char *name, struct arena *arena,
                       struct script_settings *script, struct error *err)
{
    const char *path_key = arena_printf(arena, SCRIPTS "%s.path", name);
    const char *options_key = arena_printf(arena, SCRIPTS "%s.opts", name);
    const char *interval_key = arena_printf(arena, SCRIPTS "%s.interval-ms", name);
    const char *timeout_key = arena_printf(arena, SCRIPTS "%s.timeout-ms", name);
    if (arena->failed)
        return error_sys(err, -ENOMEM, "read the health scripts");
    const char *path, *const *options;
    int rc = config_string(config, path_key, NULL, &path, err);
    if (rc == 0)
        rc = config_list(config, options_key, "", &options, err);
    if (rc == 0)
        rc = read_own_time(config, interval_key, &script->interval_ms, err);
    if (rc == 0)
        rc = read_own_time(config, timeout_key, &script->timeout_ms, err);
    if (rc != 0)
        return rc;
    if (!path && strcmp(name, "script") != 0)
        log_warn("The health script \"%s\" is not run, because %s is not set", name, path_key);
    if (!path)
        return 0;
    if (access(path, X_OK) < 0) {
        log_warn("The health script \"%s\" is not run: %s: %s", name, path, strerror(errno));
        return 0;
    }
    size_t count = count_items(options);
    if (!(script->argv = ARENA_ARRAY(arena, const char *, count + 2)))
        return error_sys(err, -ENOMEM, "read the health scripts");
    script->argv[0] = path;
    memcpy(script->argv + 1, options, count * sizeof(*options));
    return 0;
}

int health_settings_read(struct config *config, struct arena *arena, struct health_settings *settings,
                         struct error *err)
{
    const char *const *names;
    struct script_settings usual = {0};
    int rc = read_disks(config, &settings->disks, err);
    if (rc == 0)
        rc = config_bool(config, SCRIPTS "run-before-startup", false, &settings->waits_for_scripts, err);
    if (rc == 0)
        rc = config_int(config, SCRIPTS "interval-ms", 600000, 1, INT32_MAX, &usual.interval_ms, err);
    if (rc == 0)
        rc = config_int(config, SCRIPTS "timeout-ms", 1200000, 1, INT32_MAX, &usual.timeout_ms, err);
    if (rc == 0)
        rc = config_list(config, SCRIPTS "scripts", "script", &names, err);
    if (rc != 0)
        return rc;
    if (!(settings->scripts = ARENA_ARRAY(arena, struct script_settings, count_items(names) + 1)))
        return error_sys(err, -ENOMEM, "read the health scripts");
    for (; rc == 0 && *names; names++) {
        struct script_settings script = usual;
        if ((rc = read_script(config, *names, arena, &script, err)) == 0 && script.argv)
            settings->scripts[settings->script_count++] = script;
    }
    return rc;
}
