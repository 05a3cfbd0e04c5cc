/* Serves heddle.NodeProtocol.readLogs. A call with nothing to tell waits, and is woken by inotify or by a
 * change in one of its containers. */
#pragma once

#include "nm/containers/containers.h"

struct log_reader;

int log_reader_new(const struct containers *node, struct log_reader **reader, struct error *err);
/* Answers the calls that are waiting. Accepts NULL. */
void log_reader_free(struct log_reader *reader);

void log_reader_serve(struct log_reader *reader, struct rpc_call *call);
/* To be called when a container has been launched or has ended. */
void log_reader_notify(struct log_reader *reader, struct container_id id);
