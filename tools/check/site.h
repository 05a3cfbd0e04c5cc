/* Judges the keys of the site files. */
#pragma once

#include "common/config.h"
#include "common/queues/problems.h"

/* Call it after the queue tree has been read from `site`, which tells the keys that are dealt with already.
 */
void site_check(struct config *site, struct problems *problems);
