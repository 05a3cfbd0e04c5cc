/* The launcher's children other than containers. */
#pragma once

#include "nm/launcher/protocol.h"
#include "nm/settings.h"

/* Runs in a fresh child of the launcher. Becomes the right user, does the job and writes its outcome. */
_Noreturn void errand_run(const struct nm_settings *settings, const struct launcher_request *request,
                          int job_fd);
