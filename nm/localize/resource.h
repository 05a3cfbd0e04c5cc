/* What a LocalResource means, for the daemon and its downloads alike. */
#pragma once

#include <limits.h>

#include "io/remote/settings.h"
#include "proto/records.pb-c.h"

/* Fails, naming the cause, for a resource that no NodeManager could fetch. The others take only checked ones.
 */
int resource_check(const Pb__LocalResource *resource, struct error *err);
/* What its copy is called in its entry: the last part of its path. */
void resource_copy_name(const Pb__LocalResource *resource, char name[NAME_MAX + 1]);
/* Borrows from both. */
struct remote_url resource_url(const struct remote_settings *settings, const Pb__LocalResource *resource);
/* PUBLIC becomes PRIVATE where the fetch command is needed, because that cannot show that everybody may read
 * the source. */
Pb__LocalResourceVisibility resource_visibility(const struct remote_settings *settings,
                                                const Pb__LocalResource *resource);
/* Appends its URL as Hadoop spells it. For a message, a password and a query are left out. */
void resource_spell(const struct remote_settings *settings, const Pb__LocalResource *resource,
                    bool with_secrets, struct buf *out);
