#include "tools/run/files.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/endpoint.h"
#include "io/remote/remote.h"
#include "proto/convert.h"
#include "tools/cli/text.h"

enum { HDFS_TRIES = 5, FIRST_WAIT_US = 250000, WEB_PATIENCE_MS = 3000 };

/* A "%" that starts no escape stands for itself. */
static void decode_escapes(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        bool is_escape = in[0] == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2]);
        long byte = is_escape ? strtol((char[]){in[1], in[2], '\0'}, NULL, 16) : 0;
        *out++ = (char)(byte ? byte : *in);
        in += byte ? 2 : 0;
    }
    *out = '\0';
}

/* Zero for a plain path. */
static size_t scheme_length(const char *text)
{
    size_t len = 0;
    while (isalpha((unsigned char)text[len]) || (len && text[len] && strchr("0123456789+-.", text[len])))
        len++;
    return text_starts_with(text + len, ":/") ? len : 0;
}

static int parse_url(char *text, Pb__URL *url, struct arena *arena, struct error *err)
{
    char *path = text + scheme_length(text);
    *path++ = '\0';
    url->scheme = text;
    if (text_starts_with(path, "//")) {
        int len = (int)strcspn(path + 2, "/");
        char *host = arena_printf(arena, "%.*s", len, path + 2), *at = host ? strrchr(host, '@') : NULL;
        path += 2 + len;
        if (at) {
            *at = '\0';
            url->userinfo = host;
            host = at + 1;
        }
        struct endpoint server;
        if (host && *host) {
            if (endpoint_parse(host, 0, &server) < 0)
                return error_set(err, BAD_USAGE, "\"%s\" is not a host and port", host);
            url->host = arena_strdup(arena, server.host);
            url->port = server.port ? server.port : -1;
        }
    }
    char *mark =
        remote_kind_of(&(struct remote_url){.scheme = text}) == REMOTE_HTTP ? strchr(path, '?') : NULL;
    if (mark) {
        *mark = '\0';
        url->query = mark + 1;
    }
    decode_escapes(path);
    url->file = path;
    return 0;
}

/* The node refuses a file whose time differs from this one, so tasks never see a half-changed version. */
static int describe_local(Pb__LocalResource *resource, struct arena *arena, struct error *err)
{
    Pb__URL *url = resource->resource;
    if (url->host && strcmp(url->host, "localhost") != 0)
        return error_set(err, BAD_USAGE, "a file URL has no host: write file:///PATH");
    struct stat status;
    AUTO_FREE char *here = url->file[0] == '/' ? NULL : getcwd(NULL, 0);
    if (stat(url->file, &status) < 0 || access(url->file, R_OK) < 0 || (url->file[0] != '/' && !here))
        return error_set(err, -errno, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return error_set(err, -EINVAL, "it is neither a file nor a folder");
    url->scheme = "file";
    url->host = NULL;
    if (here)
        url->file = arena_printf(arena, "%s/%s", here, url->file);
    PB_SET(resource, size, status.st_size);
    PB_SET(resource, timestamp, status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000);
    return 0;
}

static bool stays_inside(const char *name)
{
    do {
        size_t len = strcspn(name, "/");
        if (len <= 2 && strspn(name, ".") == len)
            return false;
        name += len;
    } while (*name++);
    return true;
}

int file_parse(const char *text, Pb__LocalResourceType type, struct arena *arena,
               Pb__StringLocalResourceMap **file, struct error *err)
{
    char *source = arena_strdup(arena, text);
    Pb__StringLocalResourceMap *entry = wire_new(&pb__string_local_resource_map__descriptor, arena);
    Pb__LocalResource *resource = wire_new(&pb__local_resource__descriptor, arena);
    Pb__URL *url = wire_new(&pb__url__descriptor, arena);
    if (!source || !entry || !resource || !url)
        return error_set(err, -ENOMEM, "out of memory");
    entry->value = resource;
    resource->resource = url;
    PB_SET(resource, type, type);
    PB_SET(resource, visibility, PB__LOCAL_RESOURCE_VISIBILITY__APPLICATION);
    PB_SET(url, port, -1);

    char *mark = access(text, F_OK) == 0 ? NULL : strrchr(source, '#');
    if (mark)
        *mark = '\0';
    url->file = source;
    int rc = scheme_length(source) ? parse_url(source, url, arena, err) : 0;
    for (size_t len = strlen(url->file); len > 1 && url->file[len - 1] == '/'; len--)
        url->file[len - 1] = '\0';
    entry->key = mark ? mark + 1 : basename(url->file);
    if (rc == 0 && (!url->scheme || strcasecmp(url->scheme, "file") == 0))
        rc = describe_local(resource, arena, err);
    if (rc < 0 || arena->failed)
        return rc < 0 ? rc : error_set(err, -ENOMEM, "out of memory");
    if (!stays_inside(entry->key))
        return error_set(err, BAD_USAGE,
                         "\"%s\" is not a name inside the task's folder; give one as PATH#NAME", entry->key);
    if (!utf8_is_valid(entry->key) || !utf8_is_valid(url->file))
        return error_set(err, -EINVAL, "YARN takes only paths that are UTF-8");
    *file = entry;
    return 0;
}

/* The size is only a help to the nodes' queues, and they may reach a server that this host cannot. No
 * timestamp is declared, because some servers give another with every reply. */
static int describe_web(struct remote *fs, const char *path, Pb__LocalResource *resource, struct error *err)
{
    struct remote_status status;
    int rc = remote_stat(fs, path, &status, err);
    if (rc == 0 && status.bytes >= 0)
        PB_SET(resource, size, status.bytes);
    return rc == -ENOENT ? rc : 0;
}

static int describe_hdfs(struct remote *fs, const char *path, Pb__LocalResource *resource, struct error *err)
{
    struct remote_status status;
    int rc;
    for (int tries = 1; remote_may_recover(rc = remote_stat(fs, path, &status, err)) && tries < HDFS_TRIES;
         tries++)
        usleep((useconds_t)FIRST_WAIT_US << (tries - 1));
    if (rc < 0)
        return rc;
    PB_SET(resource, size, status.bytes);
    PB_SET(resource, timestamp, status.modified_ms);
    return 0;
}

static int describe_remote(struct remote_settings settings, const struct session *session,
                           Pb__LocalResource *resource, struct error *err)
{
    Pb__URL *given = resource->resource;
    struct remote_url url = remote_qualify(
        &settings, (struct remote_url){given->scheme, given->host, given->port, given->file, given->query});
    /* The nodes' default file system may be another. */
    given->host = arena_strdup(session->arena, url.host);
    given->port = url.port > 0 ? url.port : -1;
    enum remote_kind kind = remote_kind_of(&url);
    if (kind == REMOTE_UNKNOWN)
        return 0;
    if (kind == REMOTE_HTTP)
        settings.stall_ms = MIN(settings.stall_ms, WEB_PATIENCE_MS);
    AUTO_REMOTE struct remote *fs = NULL;
    int rc = remote_open(&settings, &url, session->user, &fs, err);
    if (rc == 0)
        rc = (kind == REMOTE_HTTP ? describe_web : describe_hdfs)(fs, url.path, resource, err);
    if (rc < 0)
        error_prefix(err, "%s", text_or_empty(remote_url_text(&url, session->arena)));
    return rc;
}

int files_describe_remote(const struct session *session, Pb__StringLocalResourceMap *const *files,
                          size_t count, struct error *err)
{
    struct remote_settings settings = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        if (strcmp(files[i]->value->resource->scheme, "file") == 0)
            continue;
        if (!settings.default_fs.scheme)
            rc = remote_settings_read(session->config, session->origin, &settings, err);
        if (rc == 0)
            rc = describe_remote(settings, session, files[i]->value, err);
    }
    remote_settings_fini(&settings);
    return rc;
}
