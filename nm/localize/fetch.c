#include "nm/localize/fetch.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "nm/disk/files.h"
#include "proto/convert.h"

static const struct source *const sources[] = {&local_source};

static const struct source *source_of(const Pb__URL *url)
{
    for (size_t i = 0; i < ARRAY_LEN(sources); i++)
        if (strcasecmp(url->scheme ?: "file", sources[i]->scheme) == 0)
            return sources[i];
    return NULL;
}

void fetch_copy_name(const Pb__LocalResource *resource, char name[NAME_MAX + 1])
{
    const char *path = resource->resource->file, *end = path + strlen(path);
    while (end > path && end[-1] == '/')
        end--;
    const char *start = end;
    while (start > path && start[-1] != '/')
        start--;
    snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - start), start);
}

int fetch_check(const Pb__LocalResource *resource, struct error *err)
{
    if (!resource || !resource->resource || !resource->resource->file)
        return error_set(err, -EINVAL, "it has no URL");
    if (!resource->has_type || resource->type < PB__LOCAL_RESOURCE_TYPE__ARCHIVE ||
        resource->type > PB__LOCAL_RESOURCE_TYPE__PATTERN)
        return error_set(err, -EINVAL, "it has no type");
    if (!resource->has_visibility || resource->visibility < PB__LOCAL_RESOURCE_VISIBILITY__PUBLIC ||
        resource->visibility > PB__LOCAL_RESOURCE_VISIBILITY__APPLICATION)
        return error_set(err, -EINVAL, "it has no visibility");
    const Pb__URL *url = resource->resource;
    const struct source *source = source_of(url);
    if (!source)
        return error_set(err, -ENOTSUP, "Heddle cannot fetch %s:// URLs, only file:// (%s)", url->scheme,
                         url->file);
    char name[NAME_MAX + 1];
    fetch_copy_name(resource, name);
    if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return error_set(err, -EINVAL, "the path \"%s\" does not end in a name", url->file);
    return source->check(url, err);
}

void fetch_plan(const Pb__LocalResource *resource, const char *entry, struct buf *plan)
{
    plan_put_text(plan, entry);
    size_t len = protobuf_c_message_get_packed_size(&resource->base);
    plan_put_number(plan, len);
    uint8_t *bytes = buf_extend(plan, len);
    if (bytes)
        protobuf_c_message_pack(&resource->base, bytes);
}

/* As in YARN, the name alone says whether and how a file is unpacked. */
static int place(struct fetch *fetch, int fd, const char *name, struct error *err)
{
    const Pb__LocalResource *resource = fetch->resource;
    bool is_jar = text_ends_with(name, ".jar"), is_zip = is_jar || text_ends_with(name, ".zip");
    bool is_tar =
        text_ends_with(name, ".tar") || text_ends_with(name, ".tar.gz") || text_ends_with(name, ".tgz");
    struct stat status;
    if (resource->type == PB__LOCAL_RESOURCE_TYPE__FILE || !(is_zip || is_tar) || fstat(fd, &status) < 0 ||
        S_ISDIR(status.st_mode))
        return fetch_copy(fetch, fd, AT_FDCWD, name, err);
    if (mkdir(name, fetch->folder_mode) < 0 || chdir(name) < 0)
        return error_sys(err, -errno, "make the folder %s", name);
    bool by_pattern = is_jar && resource->type == PB__LOCAL_RESOURCE_TYPE__PATTERN;
    int rc = fetch_unpack(fetch, fd, is_zip ? ARCHIVE_KIND_ZIP : ARCHIVE_KIND_TAR,
                          by_pattern ? resource->pattern : NULL, err);
    if (rc < 0 || !by_pattern)
        return rc;
    unlink(name);
    return fetch_copy(fetch, fd, AT_FDCWD, name, err);
}

static int fill(struct fetch *fetch, int fd, const char *unfinished, struct error *err)
{
    struct stat before, after;
    char name[NAME_MAX + 1];
    fetch_copy_name(fetch->resource, name);
    int rc = folder_make(unfinished, fetch->folder_mode, err);
    if (rc < 0)
        return rc;
    if (chdir(unfinished) < 0 || fstat(fd, &before) < 0)
        return error_sys(err, -errno, "enter the folder %s", unfinished);
    rc = place(fetch, fd, name, err);
    if (rc == 0 && S_ISREG(before.st_mode) && fstat(fd, &after) == 0 &&
        (after.st_size != before.st_size || after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
         after.st_mtim.tv_nsec != before.st_mtim.tv_nsec))
        return error_set(err, -EAGAIN, "it changed while it was being read");
    return rc;
}

int fetch_run(UNUSED const struct nm_settings *settings, UNUSED int job_fd, struct cursor *plan,
              uint64_t *bytes, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *entry = plan_text(plan);
    const Pb__LocalResource *resource =
        wire_unpack(&pb__local_resource__descriptor, cursor_delimited(plan), &arena);
    char unfinished[PATH_MAX];
    int rc = fetch_check(resource, err);
    if (rc < 0)
        return rc;
    if (path_format(unfinished, "%s" FETCH_UNFINISHED, entry) < 0)
        return error_sys(err, -ENAMETOOLONG, "%s", entry);
    AUTO_CLOSE int fd = source_of(resource->resource)->open(resource, err);
    if (fd < 0)
        return fd;

    bool is_public = resource->visibility == PB__LOCAL_RESOURCE_VISIBILITY__PUBLIC;
    struct fetch fetch = {resource, is_public ? 0555 : 0500, is_public ? 0755 : 0700, 0};
    rc = fill(&fetch, fd, unfinished, err);
    if (rc == 0 && rename(unfinished, entry) < 0)
        rc = error_sys(err, -errno, "rename %s", unfinished);
    if (rc < 0)
        tree_remove(unfinished, NULL);
    else
        *bytes = fetch.bytes;
    return rc;
}
