#include "nm/localize/settings.h"

#include <errno.h>

#include "common/queues/words.h"

#define STOCK "yarn.nodemanager.localizer."
#define OWN "heddle.nodemanager.localizer."

int localize_settings_read(struct config *config, struct arena *arena, struct localize_settings *settings,
                           struct error *err)
{
    const struct {
        const char *key;
        int64_t fallback, min, max, *value;
    } numbers[] = {
        {STOCK "cache.target-size-mb", 10240, 0, INT32_MAX, &settings->target_mb},
        {STOCK "cache.cleanup.interval-ms", 600000, 1, INT64_MAX >> 24, &settings->cleanup_interval_ms},
        {"yarn.nodemanager.local-cache.max-files-per-directory", 8192, SHELF_BRANCHES + 1, INT32_MAX,
         &settings->files_per_folder},
        {STOCK "fetch.thread-count", 4, 1, 1024, &settings->public_slots},
        {STOCK "client.thread-count", 5, 1, 1024, &settings->private_slots},
        {OWN "attempts", 6, 1, 1000, &settings->attempts},
        {OWN "retry-wait-ms", 1000, 1, INT32_MAX, &settings->retry_wait_ms},
        {OWN "max-unpacked-mb", 32768, 1, INT32_MAX, &settings->max_unpacked_mb},
    };
    const char *command;
    int rc = config_string(config, OWN "fetch-command", "", &command, err);
    for (size_t i = 0; rc == 0 && i < ARRAY_LEN(numbers); i++)
        rc = config_int(config, numbers[i].key, numbers[i].fallback, numbers[i].min, numbers[i].max,
                        numbers[i].value, err);
    if (rc == 0)
        rc = config_bool(config, OWN "allow-absolute-links", false, &settings->allows_absolute_links, err);
    if (rc < 0)
        return rc;
    settings->command = words_split(arena, command, " \t\n");
    if (*settings->command && **settings->command != '/')
        return config_reject(config, OWN "fetch-command", err, "the program's path must be absolute");
    return arena->failed ? error_sys(err, -ENOMEM, "read the fetch command") : 0;
}
