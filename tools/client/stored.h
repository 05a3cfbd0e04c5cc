/* Reads an application's aggregated logs, as far as they have not been read already. Every call blocks. */
#pragma once

#include "tools/client/positions.h"
#include "tools/client/session.h"

struct stored_logs;

/* Reads the settings, and asks nobody yet. A NULL `owner` is looked for among all users. */
int stored_logs_new(const struct session *session, struct app_id app, const char *owner,
                    struct stored_logs **stored, struct error *err);
/* Accepts NULL. */
void stored_logs_free(struct stored_logs *self);
bool stored_logs_are_enabled(const struct stored_logs *self);

struct stored_visitor {
    /* NULL for a container that is of no interest. `node` is the one that uploaded it, as "host:port". */
    struct log_positions *(*positions_of)(void *context, struct container_id container, const char *node);
    /* The positions have moved past the chunk. A negative result stops the reading. */
    int (*on_chunk)(void *context, struct log_positions *positions, const Pb__LogChunk *chunk);
    void *context;
};

/* Reads what `node` has uploaded. With NULL it reads what any node has, but each file only once, so the
 * visitor must take every container. It goes on past files that fail. That there are none is no failure. */
int stored_logs_read(struct stored_logs *self, const struct endpoint *node,
                     const struct stored_visitor *visitor, struct error *err);
