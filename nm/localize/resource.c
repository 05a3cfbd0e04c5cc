#include "nm/localize/resource.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

void resource_copy_name(const Pb__LocalResource *resource, char name[NAME_MAX + 1])
{
    const char *path = resource->resource->file, *end = path + strlen(path);
    while (end > path && end[-1] == '/')
        end--;
    const char *start = end;
    while (start > path && start[-1] != '/')
        start--;
    snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - start), start);
}

/* So a URL never looks like an option to the fetch command. */
static bool is_scheme(const char *text)
{
    const char *at = text;
    while (isalpha((unsigned char)*at) || (at > text && *at && strchr("0123456789+-.", *at)))
        at++;
    return !*at;
}

static int check_url(const Pb__URL *url, struct error *err)
{
    struct remote_url place = {.scheme = url->scheme, .host = url->host};
    if (!is_scheme(url->scheme ?: ""))
        return error_set(err, -EINVAL, "\"%s\" is not the name of a scheme", url->scheme);
    if (url->file[0] != '/')
        return error_set(err, -EINVAL, "the path \"%s\" is not absolute", url->file);
    if (remote_kind_of(&place) == REMOTE_HTTP && url->userinfo && *url->userinfo)
        return error_set(err, -ENOTSUP, "Heddle sends no user name or password to a web server");
    if (remote_kind_of(&place) != REMOTE_FILE)
        return 0;
    return remote_resolve(&(struct remote_settings){0}, &place, &(struct remote_servers){0}, err);
}

int resource_check(const Pb__LocalResource *resource, struct error *err)
{
    if (!resource || !resource->resource || !resource->resource->file)
        return error_set(err, -EINVAL, "it has no URL");
    if (!resource->has_type || resource->type < PB__LOCAL_RESOURCE_TYPE__ARCHIVE ||
        resource->type > PB__LOCAL_RESOURCE_TYPE__PATTERN)
        return error_set(err, -EINVAL, "it has no type");
    if (!resource->has_visibility || resource->visibility < PB__LOCAL_RESOURCE_VISIBILITY__PUBLIC ||
        resource->visibility > PB__LOCAL_RESOURCE_VISIBILITY__APPLICATION)
        return error_set(err, -EINVAL, "it has no visibility");
    char name[NAME_MAX + 1];
    resource_copy_name(resource, name);
    if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return error_set(err, -EINVAL, "the path \"%s\" does not end in a name", resource->resource->file);
    return check_url(resource->resource, err);
}

struct remote_url resource_url(const struct remote_settings *settings, const Pb__LocalResource *resource)
{
    const Pb__URL *url = resource->resource;
    return remote_qualify(settings,
                          (struct remote_url){url->scheme, url->host, url->port, url->file, url->query});
}

Pb__LocalResourceVisibility resource_visibility(const struct remote_settings *settings,
                                                const Pb__LocalResource *resource)
{
    struct remote_url url = resource_url(settings, resource);
    return resource->visibility == PB__LOCAL_RESOURCE_VISIBILITY__PUBLIC &&
                   remote_kind_of(&url) == REMOTE_UNKNOWN
               ? PB__LOCAL_RESOURCE_VISIBILITY__PRIVATE
               : resource->visibility;
}

void resource_spell(const struct remote_settings *settings, const Pb__LocalResource *resource,
                    bool with_secrets, struct buf *out)
{
    struct remote_url url = resource_url(settings, resource);
    const char *user = resource->resource->userinfo ?: "";
    buf_printf(out, "%s://%.*s%s%s", url.scheme, (int)strcspn(user, with_secrets ? "" : ":"), user,
               *user ? "@" : "", url.host ?: "");
    if (url.port > 0)
        buf_printf(out, ":%d", url.port);
    buf_puts(out, url.path);
    if (url.query && with_secrets)
        buf_printf(out, "?%s", url.query);
}
