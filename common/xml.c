#include "common/xml.h"

#include <errno.h>
#include <fcntl.h>
#include <libxml/SAX2.h>
#include <libxml/parser.h>
#include <string.h>
#include <sys/stat.h>

struct parse {
    const char *path;
    xmlParserCtxt *parser;
    struct error *err;
    int rc; /* Of the first mistake. Later ones mostly follow from it. */
};

bool xml_is(const xmlNode *node, const char *name)
{
    return node->type == XML_ELEMENT_NODE && strcmp((const char *)node->name, name) == 0;
}

/* The key of the <property> that the parser is in, if it got that far. The caller frees it. */
static xmlChar *open_property_key(const xmlParserCtxt *parser)
{
    const xmlNode *property = parser->node;
    while (property && !xml_is(property, "property"))
        property = property->parent;
    if (!property)
        return NULL;
    for (const xmlNode *child = property->children; child; child = child->next)
        if (xml_is(child, "name"))
            return xmlNodeGetContent(child);
    return xmlGetProp(property, (const xmlChar *)"name");
}

static void fail(struct parse *parse, int code, const char *message)
{
    if (parse->rc < 0)
        return;
    /* Inside an entity, the file itself is the bottom of the parser's stack of inputs. */
    int line = parse->parser->inputNr > 0 ? parse->parser->inputTab[0]->line : 1;
    parse->rc = error_set(parse->err, code, "%.*s", (int)strcspn(message, "\n"), message);
    xmlChar *key = open_property_key(parse->parser);
    if (key) {
        const char *name = (const char *)key + strspn((const char *)key, " \t\n");
        error_prefix(parse->err, "in %.*s", (int)MIN(strcspn(name, " \t\n"), 200), name);
        xmlFree(key);
    }
    error_prefix(parse->err, "%s:%d", parse->path, line);
}

/* libxml2 carries on after an unknown prefix or entity, and the document would silently lack something. */
static void on_error(void *context, const xmlError *error)
{
    if (error->level == XML_ERR_FATAL || error->code == XML_NS_ERR_UNDEFINED_NAMESPACE ||
        error->code == XML_WAR_UNDECLARED_ENTITY || error->domain == XML_FROM_IO)
        fail(context, -EINVAL, error->message ? error->message : "malformed XML");
}

/* An external entity that is never recorded cannot be fetched, whatever refers to it. */
static void on_entity(void *context, const xmlChar *name, int type, const xmlChar *public_id,
                      const xmlChar *system_id, xmlChar *content)
{
    if (type == XML_INTERNAL_GENERAL_ENTITY || type == XML_INTERNAL_PARAMETER_ENTITY) {
        xmlSAX2EntityDecl(context, name, type, public_id, system_id, content);
        return;
    }
    char message[256];
    snprintf(message, sizeof(message), "the entity %.100s is external, and those are never read", name);
    fail(((xmlParserCtxt *)context)->_private, -ENOTSUP, message);
    xmlStopParser(context);
}

/* Reads `text`, or `fd` if that is NULL. */
static int read_document(const char *path, int fd, const char *text, xmlDoc **doc, struct error *err)
{
    const int options = XML_PARSE_NONET | XML_PARSE_NOENT | XML_PARSE_BIG_LINES;
    xmlInitParser();
    struct parse parse = {.path = path, .parser = xmlNewParserCtxt(), .err = err};
    if (!parse.parser)
        return error_sys(err, -ENOMEM, "%s", path);
    parse.parser->_private = &parse;
    parse.parser->sax->entityDecl = on_entity;
    /* The thread's handler, since encoding errors bypass the parser's. Its const varies with the version. */
    xmlSetStructuredErrorFunc(&parse, (xmlStructuredErrorFunc)on_error);
    xmlDoc *parsed = text ? xmlCtxtReadDoc(parse.parser, (const xmlChar *)text, NULL, NULL, options)
                          : xmlCtxtReadFd(parse.parser, fd, NULL, NULL, options);
    xmlSetStructuredErrorFunc(NULL, NULL);
    if (!parsed)
        fail(&parse, -EINVAL, "malformed XML");
    xmlFreeParserCtxt(parse.parser);
    if (parse.rc < 0) {
        xmlFreeDoc(parsed);
        return parse.rc;
    }
    *doc = parsed;
    return 0;
}

int xml_read_file(const char *path, xmlDoc **doc, struct error *err)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_sys(err, -errno, "%s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, -EINVAL, "%s: not a regular file", path);
    return read_document(path, fd, NULL, doc, err);
}

int xml_read_text(const char *name, const char *text, xmlDoc **doc, struct error *err)
{
    return read_document(name, -1, text, doc, err);
}
