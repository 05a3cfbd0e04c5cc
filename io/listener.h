/* Accepts connections on a loop. Listeners that share a socket, on any threads, get its connections in turn.
 * When descriptors run out, connections wait in the backlog until there are some again. */
#pragma once

#include "common/endpoint.h"
#include "io/loop.h"

struct listener;

/* Takes `fd`, which is non-blocking and close-on-exec. Must not free the listener. */
typedef void listener_accept_fn(void *context, int fd);

/* Opens a listening socket and returns it. Port 0 in `endpoint` is replaced by the one chosen. May block. */
int listener_open(struct endpoint *endpoint, struct error *err);

/* `listen_fd`, from listener_open, stays the caller's. */
int listener_new(struct loop *loop, int listen_fd, listener_accept_fn *on_accept, void *context,
                 struct listener **listener, struct error *err);
/* Afterwards, closing the socket frees its port at once. Accepts NULL. */
void listener_free(struct listener *listener);
