/* The process that stays with one container.
 *
 * It is outside the container's cgroup, and is the subreaper of all that the container starts, so it has no
 * child left exactly when the container has ended. It then records the leader's status on disk and exits with
 * it. */
#pragma once

#include <signal.h>

#include "nm/cgroup/cgroup.h"
#include "nm/launcher/protocol.h"
#include "nm/settings.h"

/* What a supervisor takes as orders. They must be blocked when it is forked. */
#define SUPERVISOR_STOP SIGTERM     /* SIGTERM to the whole tree, and SIGKILL after the delay. */
#define SUPERVISOR_KILL SIGUSR1     /* SIGKILL to the whole tree. */
#define SUPERVISOR_FORWARD SIGRTMIN /* Sends the signal in its value to the leader's process group. */

/* Runs in a fresh child of the launcher. `access` is NULL without cgroups. */
_Noreturn void supervisor_run(const struct nm_settings *settings, const struct launcher_request *request,
                              const struct group_access *access, int job_fd);

/* Closes every descriptor from 3 up that is not in `keep`. */
void descriptors_close_except(const int *keep, size_t count);
