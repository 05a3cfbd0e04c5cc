/* The files that an application's containers wait for, as their nodes tell it. */
#pragma once

#include "proto/downloads.pb-c.h"
#include "tools/cli/json.h"
#include "tools/client/queries.h"

struct node_downloads {
    struct endpoint node;
    const Pb__GetDownloadsResponse *answer; /* NULL if none came. */
    bool is_silent;                         /* It did not refuse either, as stock's would. */

    struct app_downloads *all;
    struct rpc_client *client;
};

struct app_downloads {
    struct node_downloads *nodes;
    size_t count, pending, file_count;
    struct arena *arena;
};

/* Asks, all at once and briefly, the nodes of the containers that have not been seen to run. */
int downloads_query(const struct session *session, struct app_id app, struct arena *arena,
                    struct app_downloads *downloads, struct error *err);
json_t *downloads_json(const struct app_downloads *downloads);
/* A line for each, unescaped. */
void downloads_describe(const struct app_downloads *downloads, void (*on_line)(const char *line));
