/* Parses a local XML file without fetching anything: no DTD, no external entity, no URL. */
#pragma once

#include "common/error.h"

#include <libxml/tree.h>

#define AUTO_XML_DOC __attribute__((cleanup(cleanup_xml_doc)))

/* Internal entities are expanded and elements know their lines. A malformed file gives -EINVAL and
 * "FILE:LINE: " with the first mistake; an external entity gives -ENOTSUP, and a missing file -ENOENT. The
 * caller frees the document. */
int xml_read_file(const char *path, xmlDoc **doc, struct error *err);
/* The same from memory. `name` stands for the file in messages. */
int xml_read_text(const char *name, const char *text, xmlDoc **doc, struct error *err);

/* Whether `node` is an element of that name, in any namespace. */
bool xml_is(const xmlNode *node, const char *name);

static inline void cleanup_xml_doc(xmlDoc **doc)
{
    xmlFreeDoc(*doc);
}
