#include "io/logfile/store.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define FORMATS_KEY "yarn.log-aggregation.file-formats"
#define ROOT_KEY "yarn.nodemanager.remote-app-log-dir"
#define TFILE_CLASS "org.apache.hadoop.yarn.logaggregation.filecontroller.tfile.LogAggregationTFileController"

enum { BUCKETS = 10000 };

static int read_root(struct config *config, const char *key, const struct remote_settings *remote,
                     struct arena *arena, struct remote_url *root, struct error *err)
{
    const char *text;
    struct error why;
    int rc = config_string(config, key, NULL, &text, err);
    if (rc == 0 && !text)
        rc = config_string(config, key = ROOT_KEY, "/tmp/logs", &text, err);
    if (rc < 0)
        return rc;
    if (remote_url_parse(text, arena, root, &why) < 0)
        return config_reject(config, key, err, "%s", why.text);
    if (root->path[0] != '/')
        return config_reject(config, key, err, "its path must be absolute");
    *root = remote_qualify(remote, *root);
    size_t len = strlen(root->path);
    while (len > 1 && root->path[len - 1] == '/')
        len--;
    root->path = arena_printf(arena, "%.*s", (int)len, root->path);
    return 0;
}

static int read_format(struct config *config, const struct remote_settings *remote, struct arena *arena,
                       struct store_format *format, struct error *err)
{
    const char *name = format->name, *class, *common;
    char *class_key = arena_printf(arena, "yarn.log-aggregation.file-controller.%s.class", name);
    char *root_key = arena_printf(arena, "yarn.log-aggregation.%s.remote-app-log-dir", name);
    char *suffix_key = arena_printf(arena, "yarn.log-aggregation.%s.remote-app-log-dir-suffix", name);
    if (arena->failed)
        return 0;
    int rc = config_string(config, class_key, strcmp(name, "TFile") == 0 ? TFILE_CLASS : "", &class, err);
    if (rc < 0 || (rc = read_root(config, root_key, remote, arena, &format->root, err)) < 0 ||
        (rc = config_string(config, ROOT_KEY "-suffix", "logs", &common, err)) < 0 ||
        (rc = config_string(config, suffix_key, NULL, &format->suffix, err)) < 0)
        return rc;
    format->is_tfile = strcmp(class, TFILE_CLASS) == 0;
    char *joined = format->suffix ? NULL : arena_printf(arena, "%s-%s", common, name);
    for (char *at = joined ? joined + strlen(common) : ""; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    format->suffix = format->suffix ?: joined;
    return 0;
}

int log_store_read(struct config *config, const struct remote_settings *remote, struct arena *arena,
                   struct log_store *store, struct error *err)
{
    const char *const *names;
    *store = (struct log_store){0};
    int rc = config_bool(config, "yarn.log-aggregation-enable", false, &store->is_enabled, err);
    if (rc < 0 ||
        (rc = config_bool(config, ROOT_KEY "-include-older", true, &store->includes_older, err)) < 0 ||
        (rc = config_list(config, FORMATS_KEY, "TFile", &names, err)) < 0)
        return rc;
    while (names[store->format_count])
        store->format_count++;
    store->formats = ARENA_ARRAY(arena, struct store_format, store->format_count + 1);
    for (size_t i = 0; rc == 0 && !arena->failed && i < store->format_count; i++) {
        store->formats[i].name = names[i];
        rc = read_format(config, remote, arena, &store->formats[i], err);
    }
    return rc == 0 && arena->failed ? error_sys(err, -ENOMEM, "read " FORMATS_KEY) : rc;
}

const struct store_format *log_store_written_format(struct config *config, const struct log_store *store,
                                                    struct error *err)
{
    for (size_t i = 0; i < store->format_count; i++) {
        if (!store->formats[i].is_tfile)
            continue;
        if (i > 0)
            config_reject(config, FORMATS_KEY, err, "Heddle does not write %s, so it writes %s",
                          store->formats[0].name, store->formats[i].name);
        return &store->formats[i];
    }
    config_reject(config, FORMATS_KEY, err,
                  "Heddle writes only TFile; add it to the list, here and wherever logs are read");
    return NULL;
}

char *store_user_folder(const struct store_format *format, const char *user, struct arena *arena)
{
    return arena_printf(arena, "%s/%s", format->root.path[1] ? format->root.path : "", user);
}

char *store_app_folder(const struct store_format *format, const char *user, struct app_id app,
                       struct arena *arena)
{
    const char *home = store_user_folder(format, user, arena);
    return home ? arena_printf(arena, "%s/" STORE_BUCKETS "%s/%04d/%s", home, format->suffix,
                               app.number % BUCKETS, app_id_text(app).text)
                : NULL;
}

char *store_older_app_folder(const struct store_format *format, const char *user, struct app_id app,
                             struct arena *arena)
{
    const char *home = store_user_folder(format, user, arena);
    return home ? arena_printf(arena, "%s/%s/%s", home, format->suffix, app_id_text(app).text) : NULL;
}

const char *store_url(const struct store_format *format, const char *path, struct arena *arena)
{
    struct remote_url url = format->root;
    url.path = path;
    return remote_url_text(&url, arena) ?: path;
}

struct endpoint_text store_node_name(const struct endpoint *node)
{
    struct endpoint_text name;
    snprintf(name.text, sizeof(name.text), "%s_%u", node->host, node->port);
    for (char *colon = name.text; (colon = strchr(colon, ':'));)
        *colon = '_';
    return name;
}

bool store_file_is_of(const char *file, const char *node)
{
    size_t len = strlen(node);
    return strncmp(file, node, len) == 0 && (file[len] == '\0' || file[len] == '_') &&
           !store_file_is_unfinished(file);
}

bool store_file_is_unfinished(const char *file)
{
    const char *dot = strrchr(file, '.');
    return dot && strcmp(dot, STORE_UNFINISHED) == 0;
}
