/* Getting a delegated cgroup from systemd. */
#pragma once

/* Under systemd, a NodeManager that was started from a shell or by another program is in a cgroup that is not
 * its to change. This then runs the program again, with the same pid and arguments, in a new scope with
 * Delegate=yes. It returns if that is not needed or not possible. Call it before anything has been opened or
 * forked. */
void scope_enter(char **argv);
