/* Loopback ports, held from the moment they are chosen until their daemons listen. */
#pragma once

#include "tools/local/process.h"

/* A zeroed struct holds nothing. */
struct ports {
    int fds[2 * (LOCAL_NODES_MAX + 16)];
    size_t count;
};

#define AUTO_PORTS __attribute__((cleanup(ports_release)))

/* Keeps `address` from the kernel's choice of free ports and from any other `heddle up`, but lets a daemon
 * listen on it. Port 0 is replaced by a free one. -EADDRINUSE if it is taken, -EINVAL unless it is in
 * 127.0.0.0/8. */
int ports_claim(struct ports *ports, struct endpoint *address, struct error *err);
/* The same for a port that the daemon had last time, which is worth a short wait: the kernel closes the
 * sockets of a killed process's io_uring a moment after the process has gone. */
int ports_reclaim(struct ports *ports, struct endpoint *address, struct error *err);
void ports_release(struct ports *ports);
