#include "tools/check/file_systems.h"

#include <errno.h>
#include <string.h>

#include "io/logfile/store.h"
#include "io/remote/settings.h"

struct audit {
    struct remote_settings settings;
    bool has_fetch_command;
    struct problems *problems;
    struct buf told; /* The messages so far, since several keys may name one file system. */
};

static void check_url(struct audit *audit, const struct remote_url *url, const char *key, const char *origin)
{
    struct remote_servers servers;
    struct error err;
    if (remote_resolve(&audit->settings, url, &servers, &err) == 0 ||
        (err.code == -ENOTSUP && audit->has_fetch_command) || strstr(buf_text(&audit->told), err.text))
        return;
    buf_puts(&audit->told, err.text);
    error_prefix(&err, "%s: NodeManagers cannot reach the file system of %s", origin, key);
    problems_add_error(audit->problems, SEVERITY_WARNING, origin, &err);
}

static void check_urls(struct audit *audit, struct config *site, const char *dir)
{
    AUTO_ARENA struct arena arena = {0};
    const char *text = NULL;
    config_string(site, "heddle.nodemanager.localizer.fetch-command", NULL, &text, NULL);
    audit->has_fetch_command = text != NULL;
    struct config_item item;
    for (size_t cursor = 0; config_next(site, &cursor, &item);) {
        struct remote_url url;
        if (strcmp(item.key, "fs.defaultFS") == 0)
            check_url(audit, &audit->settings.default_fs, item.key, item.origin);
        else if (strcmp(item.key, "yarn.nodemanager.remote-app-log-dir") == 0 &&
                 remote_url_parse(item.value, &arena, &url, NULL) == 0 && url.scheme &&
                 !strstr(item.value, "${"))
            check_url(audit, &url, item.key, item.origin);
    }
    for (const char *const *id = audit->settings.name_service_ids; *id; id++)
        check_url(audit, &(struct remote_url){.scheme = "hdfs", .host = *id}, "dfs.nameservices", dir);
}

static void check_log_formats(struct audit *audit, struct config *site, const char *dir)
{
    AUTO_ARENA struct arena arena = {0};
    struct log_store store;
    struct error err;
    int rc = log_store_read(site, &audit->settings, &arena, &store, &err);
    if (!store.is_enabled)
        return;
    const struct store_format *format = rc == 0 ? log_store_written_format(site, &store, &err) : NULL;
    if (!format || format != store.formats)
        problems_add_error(audit->problems, format ? SEVERITY_WARNING : SEVERITY_REFUSED, dir, &err);
}

void file_systems_check(struct config *site, const char *path, bool is_directory, struct problems *problems)
{
    struct audit audit = {.problems = problems};
    struct error err;
    if (remote_settings_read(site, is_directory ? path : NULL, &audit.settings, &err) < 0) {
        problems_add_error(problems, SEVERITY_REFUSED, path, &err);
    } else if (is_directory) {
        check_urls(&audit, site, path);
        check_log_formats(&audit, site, path);
    }
    remote_settings_fini(&audit.settings);
    buf_fini(&audit.told);
}
