/* The jobs that may be fetched from, and a cache of their open map outputs, least recently used out first.
 *
 * Any thread may call any function. The one lock is never held while a disk is touched, and the two functions
 * that the daemon's loop calls, catalog_put_job and catalog_drop_job, touch none. */
#pragma once

#include "nm/shuffle/output.h"
#include "proto/token.h"

struct catalog;

struct catalog_limits {
    size_t bytes, files;
    int64_t idle_ms;
};

/* Borrows `roots`. NULL without memory. */
struct catalog *catalog_new(const struct output_roots *roots, struct catalog_limits limits);
/* Accepts NULL. */
void catalog_free(struct catalog *catalog);

/* A job that is known already gets the new key. Fails only with -ENOMEM. */
int catalog_put_job(struct catalog *catalog, const struct output_owner *owner, const struct master_key *key);
/* If it returns true, the job has left files for catalog_sweep to close. */
bool catalog_drop_job(struct catalog *catalog, struct app_id app);
bool catalog_job_key(struct catalog *catalog, struct app_id app, struct master_key *key);

/* May block. The output stays open until it is released. */
int catalog_acquire(struct catalog *catalog, struct app_id app, const char *attempt, int64_t now_ms,
                    const struct map_output **output, struct error *err);
/* An output that `is_spoilt` is opened anew for the next who asks. */
void catalog_release(struct catalog *catalog, const struct map_output *output, bool is_spoilt);

/* Closes the outputs that are idle or whose job has gone. Returns whether any are left. */
bool catalog_sweep(struct catalog *catalog, int64_t now_ms);
