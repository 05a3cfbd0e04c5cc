/* The privileged first steps of a child of the launcher, up to the point where it knows whom to become. */
#pragma once

#include "nm/launcher/protocol.h"
#include "nm/settings.h"

/* Finds the account for the request's user. If that is not the NodeManager's, it gives the account the
 * folders that it could not make itself: LOCAL/usercache/USER, and for a container LOG/APP. Their group is
 * the NodeManager's, and passes to all that is made in them. */
int runner_prepare(const struct nm_settings *settings, const struct launcher_request *request,
                   struct arena *arena, struct account *runner, struct error *err);

/* Removes a tree as the user whose folder it is in. The caller has called account_borrow for the
 * NodeManager's account. */
int runner_remove(const struct nm_settings *settings, const char *path, struct error *err);
