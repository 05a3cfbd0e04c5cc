/* The values of --file and --archive. */
#pragma once

#include "proto/records.pb-c.h"
#include "tools/cli/command.h"

/* Reads a path or a URL, with an optional #NAME, into `arena`. A local file must exist. */
int file_parse(const char *text, Pb__LocalResourceType type, struct arena *arena,
               Pb__StringLocalResourceMap **file, struct error *err);
