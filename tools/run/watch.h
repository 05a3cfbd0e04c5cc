/* Sees a job of `heddle run` through, from its submission to our exit status. */
#pragma once

#include "tools/run/submit.h"

/* Returns the exit status, or fails. Either way the application is over, if the ResourceManager could be
 * reached. *fatal_signal is the signal that the command should then die of, or zero. */
int watch_job(const struct session *session, struct submission *submission, int *fatal_signal,
              struct error *err);
