/* Where aggregated logs are kept, as in YARN:
 *
 *   ROOT/USER/bucket-SUFFIX/NNNN/APP/HOST_PORT[_TIME]    NNNN is the application's number modulo 10000
 *   ROOT/USER/SUFFIX/APP/HOST_PORT[_TIME]                as old releases wrote them */
#pragma once

#include "common/endpoint.h"
#include "common/ids.h"
#include "io/remote/settings.h"

#define STORE_BUCKETS "bucket-"
#define STORE_UNFINISHED ".tmp"

/* Each of the configured formats has a place of its own. */
struct store_format {
    const char *name;
    struct remote_url root; /* Its path has no "/" at the end, unless that is all of it. */
    const char *suffix;
    bool is_tfile;
};

struct log_store {
    bool is_enabled, includes_older;
    struct store_format *formats;
    size_t format_count;
};

/* Borrows from `config` and `remote`. The formats are read even if aggregation is not enabled. */
int log_store_read(struct config *config, const struct remote_settings *remote, struct arena *arena,
                   struct log_store *store, struct error *err);

/* The format that Heddle writes. Where that is not the first, `err` says so. NULL, with the reason, if there
 * is none. */
const struct store_format *log_store_written_format(struct config *config, const struct log_store *store,
                                                    struct error *err);

/* These give NULL without memory. */
char *store_user_folder(const struct store_format *format, const char *user, struct arena *arena);
char *store_app_folder(const struct store_format *format, const char *user, struct app_id app,
                       struct arena *arena);
char *store_older_app_folder(const struct store_format *format, const char *user, struct app_id app,
                             struct arena *arena);
/* The URL of `path` on the format's file system, for messages. Never NULL. */
const char *store_url(const struct store_format *format, const char *path, struct arena *arena);

/* HOST_PORT */
struct endpoint_text store_node_name(const struct endpoint *node);
/* Whether a file of that name is a finished upload of the node that store_node_name calls `node`. */
bool store_file_is_of(const char *file, const char *node);
bool store_file_is_unfinished(const char *file);
