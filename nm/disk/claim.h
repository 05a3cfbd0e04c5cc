/* Taking the local and log folders over at start-up. */
#pragma once

#include "nm/disk/remover.h"

/* Makes the folders, and locks the local ones against another NodeManager until the process ends. */
int folders_claim(const struct nm_settings *settings, struct error *err);
/* Moves the files of an earlier run out of the way and has them removed: its logs when they are due, the rest
 * at once. */
int folders_clear_leftovers(const struct nm_settings *settings, struct remover *remover, struct error *err);
