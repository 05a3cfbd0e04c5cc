/* Reads configuration files. Like stock, it knows elements by their local names alone and finds them at any
 * depth, so the root's name, unknown elements and stray text do not matter. */
#include "common/config_store.h"

#include "common/xml.h"

#include <errno.h>
#include <libxml/uri.h>
#include <string.h>
#include <sys/stat.h>

#define INCLUDE_DEPTH_MAX 16

struct reader {
    struct config *config;
    const char *path;
    const char *outermost_path;
    int include_depth;
    struct error *err;
};

struct property {
    xmlChar *name, *value, *final;
    long line; /* Of the value, if there is one. */
};

static int read_file(const struct reader *reader);
static int read_children(const struct reader *reader, const xmlNode *parent, struct property *property);

static xmlChar *attribute(const xmlNode *node, const char *name)
{
    return xmlGetProp(node, (const xmlChar *)name);
}

/* As in stock, an empty element says nothing: <value/> leaves a key as it was. */
static int read_field(const struct reader *reader, const xmlNode *node, xmlChar **field)
{
    xmlChar *text = xmlNodeGetContent(node);
    if (!text)
        return error_sys(reader->err, -ENOMEM, "%s", reader->path);
    if (!*text) {
        xmlFree(text);
        return 0;
    }
    xmlFree(*field);
    *field = text;
    return 0;
}

static int define(const struct reader *reader, const struct property *property)
{
    if (!property->name)
        return 0;
    char origin[PATH_MAX + 32];
    snprintf(origin, sizeof(origin), "%s:%ld", reader->path, property->line);
    struct config_item item = {
        .key = config_trim((char *)property->name),
        .value = (const char *)property->value,
        .origin = origin,
        .is_final = xmlStrEqual(property->final, (const xmlChar *)"true"),
    };
    int rc = *item.key ? config_define(reader->config, &item) : 0;
    return rc < 0 ? error_sys(reader->err, rc, "%s", origin) : 0;
}

static int read_property(const struct reader *reader, const xmlNode *node)
{
    struct property property = {
        .name = attribute(node, "name"),
        .value = attribute(node, "value"),
        .final = attribute(node, "final"),
        .line = xmlGetLineNo(node),
    };
    int rc = read_children(reader, node, &property);
    if (rc == 0)
        rc = define(reader, &property);
    xmlFree(property.name);
    xmlFree(property.value);
    xmlFree(property.final);
    return rc;
}

/* Only for a path that is certainly not there: one that cannot be examined must fail, not fall back. */
static bool is_missing(const char *path)
{
    struct stat status;
    return stat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

static char *path_beside(const char *sibling, const char *name)
{
    const char *slash = strrchr(sibling, '/');
    int dir_len = slash && *name != '/' ? (int)(slash + 1 - sibling) : 0;
    char *path;
    return asprintf(&path, "%.*s%s", dir_len, sibling, name) < 0 ? NULL : path;
}

/* Stock looks beside the outermost file even for a nested include, so that place comes first. */
static char *path_of_include(const struct reader *reader, const char *name)
{
    char *path = path_beside(reader->outermost_path, name);
    if (!path || !is_missing(path))
        return path;
    free(path);
    return path_beside(reader->path, name);
}

/* `href` is a path or a file: URL. Any other URL is refused even with a fallback, as stock would have used
 * it. */
static int locate_include(const struct reader *reader, const char *href, char **path)
{
    xmlURI *url = strncasecmp(href, "file:", 5) == 0 ? xmlParseURI(href) : NULL;
    bool is_local =
        url ? url->path && (!url->server || strcmp(url->server, "localhost") == 0) : !strstr(href, "://");
    char *found = is_local ? path_of_include(reader, url ? url->path : href) : NULL;
    xmlFreeURI(url);
    if (!is_local)
        return error_set(reader->err, -ENOTSUP, "only local files can be included");
    if (!found)
        return error_set(reader->err, -ENOMEM, "out of memory");
    *path = found;
    return 0;
}

static const xmlNode *fallback_of(const xmlNode *include)
{
    const xmlNode *child = include->children;
    while (child && !xml_is(child, "fallback"))
        child = child->next;
    return child;
}

static int follow_include(const struct reader *reader, const xmlNode *node, const char *href)
{
    AUTO_FREE char *path = NULL;
    int rc = reader->include_depth < INCLUDE_DEPTH_MAX
                 ? locate_include(reader, href, &path)
                 : error_set(reader->err, -ELOOP, "includes form a loop, or nest more than %d deep",
                             INCLUDE_DEPTH_MAX);
    if (rc == 0 && !is_missing(path)) {
        struct reader inner = *reader;
        inner.path = path;
        inner.include_depth++;
        return read_file(&inner);
    }
    if (rc == 0 && fallback_of(node))
        return read_children(reader, fallback_of(node), NULL);
    if (rc == 0)
        rc = error_set(reader->err, -EINVAL, "%s does not exist, and there is no fallback", path);
    error_prefix(reader->err, "%s:%ld: include \"%s\"", reader->path, xmlGetLineNo(node), href);
    return rc;
}

static int read_include(const struct reader *reader, const xmlNode *node)
{
    xmlChar *href = attribute(node, "href");
    int rc = href ? follow_include(reader, node, (const char *)href) : 0;
    xmlFree(href);
    return rc;
}

/* `property` is the one that encloses `node`, or NULL. */
static int read_element(const struct reader *reader, const xmlNode *node, struct property *property)
{
    if (xml_is(node, "property"))
        return read_property(reader, node);
    if (xml_is(node, "include"))
        return read_include(reader, node);
    if (property && xml_is(node, "name"))
        return read_field(reader, node, &property->name);
    if (property && xml_is(node, "final"))
        return read_field(reader, node, &property->final);
    if (property && xml_is(node, "value")) {
        property->line = xmlGetLineNo(node);
        return read_field(reader, node, &property->value);
    }
    return read_children(reader, node, property);
}

/* The recursion is bounded: libxml2 refuses elements nested more than 256 deep. */
static int read_children(const struct reader *reader, const xmlNode *parent, struct property *property)
{
    int rc = 0;
    for (const xmlNode *node = parent->children; node && rc == 0; node = node->next)
        if (node->type == XML_ELEMENT_NODE)
            rc = read_element(reader, node, property);
    return rc;
}

static int read_file(const struct reader *reader)
{
    AUTO_XML_DOC xmlDoc *doc = NULL;
    int rc = xml_read_file(reader->path, &doc, reader->err);
    return rc < 0 ? rc : read_element(reader, xmlDocGetRootElement(doc), NULL);
}

int config_load_file(struct config *config, const char *path, struct error *err)
{
    return read_file(&(struct reader){.config = config, .path = path, .outermost_path = path, .err = err});
}

int config_load_dir(struct config *config, const char *dir, struct error *err)
{
    static const char *const names[] = {"core-site.xml", "yarn-site.xml", "resource-types.xml",
                                        "node-resources.xml"};
    struct stat status;
    if (stat(dir, &status) < 0)
        return error_sys(err, -errno, "configuration directory %s", dir);
    if (!S_ISDIR(status.st_mode))
        return error_sys(err, -ENOTDIR, "configuration directory %s", dir);

    int rc = 0;
    for (size_t i = 0; rc == 0 && i < ARRAY_LEN(names); i++) {
        char path[PATH_MAX];
        const char *separator = dir[strlen(dir) - 1] == '/' ? "" : "/";
        if (snprintf(path, sizeof(path), "%s%s%s", dir, separator, names[i]) >= (int)sizeof(path))
            return error_sys(err, -ENAMETOOLONG, "configuration directory %s", dir);
        if (!is_missing(path))
            rc = config_load_file(config, path, err);
    }
    return rc;
}
