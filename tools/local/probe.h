/* Whether a daemon that is starting has got there yet. */
#pragma once

#include "tools/client/session.h"

bool probe_rm_answers(const struct session *session);
bool probe_node_answers(const struct session *session, const struct endpoint *address);
/* As running or unhealthy. A node that was killed stays listed for a while. */
bool probe_node_is_listed(const struct session *session, const struct endpoint *address);
