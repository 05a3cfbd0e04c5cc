/* Copying a configuration folder into a local cluster's. */
#pragma once

#include "tools/local/folder.h"

/* Leaves out hidden files, those that `to` has, and the cluster's own folder. Names each file that it cannot
 * read, and goes on. */
int copy_conf(const struct folder *folder, const char *from, const char *to, struct error *err);
