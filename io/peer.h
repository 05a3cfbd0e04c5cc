/* Who is at the other end of a local TCP connection. */
#pragma once

#include "common/base.h"

/* Opens the sock_diag socket that peer_user asks through, for one thread. Returns it, or a negative errno if
 * the kernel has no such service for TCP, as when the module tcp_diag cannot be loaded. */
int peer_lookup_open(void);

/* The user who owns the other end of `fd`. -ENOTCONN unless that end is in this network namespace, is
 * established, and is still open in some process. With a negative `lookup_fd` it searches /proc/net, which
 * takes milliseconds. */
int peer_user(int lookup_fd, int fd, uid_t *uid);

struct peer_text {
    char text[64];
};

/* The peer's address and port, for messages. */
struct peer_text peer_text(int fd);
