/* Whether a NodeManager could reach the file systems that a configuration names. */
#pragma once

#include "common/config.h"
#include "common/queues/problems.h"

/* `site` was read from `path`. One file alone has only its values checked, since the addresses may be in
 * another. */
void file_systems_check(struct config *site, const char *path, bool is_directory, struct problems *problems);
