/* The threads that serve fetchers. One starts only when every other has a connection, so a node that serves
 * no shuffle has none. One thread at a time calls these functions. */
#pragma once

#include "nm/shuffle/connection.h"

struct lane;

/* Set the first three fields and zero the rest. */
struct lanes {
    struct shuffle_shared *shared;
    enum loop_backend backend;
    size_t max_count;

    struct list all;
    size_t count;
};

size_t lanes_connection_count(const struct lanes *lanes);
/* Takes `fd`, for connections_add on the least busy thread. */
void lanes_assign(struct lanes *lanes, int fd, enum http_status verdict);
/* False if a thread hangs, and so still uses `shared`. */
bool lanes_stop(struct lanes *lanes, int64_t patience_ms);
