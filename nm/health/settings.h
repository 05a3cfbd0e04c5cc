/* The keys of the disk checks and the health scripts. */
#pragma once

#include "common/arena.h"
#include "common/config.h"

struct disk_settings {
    bool is_enabled, writes;
    bool limits_percent, limits_free;
    int64_t interval_ms, timeout_ms;
    double min_good_share;
    /* A good disk is full beyond the first of each pair, and any other until it is within the second. */
    double max_percent, return_percent;
    int64_t min_free_mb, return_free_mb;
};

struct script_settings {
    const char **argv; /* Ends with NULL. */
    int64_t interval_ms, timeout_ms;
};

struct health_settings {
    struct disk_settings disks;
    struct script_settings *scripts;
    size_t script_count;
    bool waits_for_scripts; /* Before the node registers. */
};

/* `settings` starts zeroed, and borrows from `config` and `arena`. */
int health_settings_read(struct config *config, struct arena *arena, struct health_settings *settings,
                         struct error *err);
