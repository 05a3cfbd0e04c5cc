/* Which of the node's local and log folders can take new work. Everything here runs on the daemon's loop; the
 * disks themselves are touched by other threads. */
#pragma once

#include "nm/settings.h"

enum disk_role { DISK_LOCAL, DISK_LOGS, DISK_ROLES };

struct disks;

/* The folders that are neither full nor failed, in the configured order. There may be none. The set lives as
 * long as `disks` and changes between turns of the loop; its paths are the very pointers in the settings. */
const struct folder_set *disks_good(const struct disks *disks, enum disk_role role);
/* For whoever has met an error that a disk may have caused: checks all folders soon, ahead of the interval.
 * Only the check can condemn a folder. */
void disks_suspect(struct disks *disks);
