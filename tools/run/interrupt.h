/* Notices SIGINT, SIGTERM and SIGHUP, so that `heddle run` can kill its application before it goes. They
 * break off a blocked write, too. One that comes a second or more after the first ends the process at once.
 */
#pragma once

#include "common/error.h"

/* Also ignores SIGPIPE. Returns a descriptor that is readable from the first signal on. */
int interrupt_catch(struct error *err);
/* The first signal, or zero. */
int interrupt_received(void);
/* Dies of the signal, so that a calling shell stops too. */
void interrupt_die_of(int number);
