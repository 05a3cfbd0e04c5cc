/* What the operator says about the cache and its downloads. */
#pragma once

#include "common/arena.h"
#include "common/config.h"

/* A folder of the cache keeps room for this many subfolders, called 0 to z. */
enum { SHELF_BRANCHES = 36 };

struct localize_settings {
    int64_t target_mb, cleanup_interval_ms, files_per_folder;
    int64_t public_slots, private_slots; /* How many downloads of each kind run at once. */
    int64_t attempts, retry_wait_ms;
    int64_t max_unpacked_mb;
    bool allows_absolute_links;
    const char *const *command; /* Its words, ending with NULL. It may have none. */
};

int localize_settings_read(struct config *config, struct arena *arena, struct localize_settings *settings,
                           struct error *err);
