/* Who is at the other end of a local TCP connection. */
#pragma once

#include "common/error.h"

/* Opens the socket that peer_user asks through, and returns it. One thread uses it. */
int peer_lookup_open(struct error *err);

/* The user who owns the other end of `fd`. Fails unless that end is in this network namespace, is
 * established, and is still open in some process. */
int peer_user(int lookup_fd, int fd, uid_t *uid);

struct peer_text {
    char text[64];
};

/* The peer's address and port, for messages. */
struct peer_text peer_text(int fd);
