/* The values of --file and --archive. */
#pragma once

#include "proto/records.pb-c.h"
#include "tools/cli/command.h"
#include "tools/client/session.h"

/* Reads a path or a URL, with an optional #NAME, into `arena`. A local file must exist. */
int file_parse(const char *text, Pb__LocalResourceType type, struct arena *arena,
               Pb__StringLocalResourceMap **file, struct error *err);
/* Fills in the size and timestamp of those that are not local, by asking their file systems. */
int files_describe_remote(const struct session *session, Pb__StringLocalResourceMap *const *files,
                          size_t count, struct error *err);
