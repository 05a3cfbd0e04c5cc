/* Who may read each application's logs under yarn.acl.enable. It is kept for as long as the logs are. A
 * zeroed `struct viewers` is empty. */
#pragma once

#include "common/access.h"
#include "common/ids.h"
#include "common/list.h"
#include "proto/records.pb-c.h"

struct audience {
    const char *owner; /* NULL if the node does not know the application. */
    const char *acl;
};

struct viewers {
    struct table by_app;
    struct list ended; /* In the order in which they expire. */
};

/* As in YARN, the application's first container on the node decides. */
int viewers_note(struct viewers *viewers, struct app_id app, const char *owner,
                 const Pb__ContainerLaunchContext *context);
/* Keeps the application's until `until_ms`, and forgets those that have expired. */
void viewers_end(struct viewers *viewers, struct app_id app, int64_t now_ms, int64_t until_ms);
/* A copy in `arena`. */
struct audience viewers_of(const struct viewers *viewers, struct app_id app, struct arena *arena);
void viewers_fini(struct viewers *viewers);

/* May block, to fill in who->groups, in `arena`. */
bool audience_includes(const struct audience *audience, const struct access *access, struct identity *who,
                       struct arena *arena);
