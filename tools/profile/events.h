/* The ResourceManager's time by event and stage, as `heddle stats` and `heddle profile` both show it. */
#pragma once

#include "common/stages.h"
#include "proto/heddle.pb-c.h"
#include "tools/client/session.h"
#include "tools/profile/spreads.h"

struct event_times {
    const char *name;
    struct spread stages[STAGE_COUNT];
};

/* Puts the costliest first, and returns how many have happened at all. */
size_t events_sort(struct event_times *events, size_t count);
int events_print(const struct event_times *events, size_t count, struct error *err);
json_t *events_json(const struct event_times *events, size_t count);

/* The reply is in the session's arena. */
int stats_fetch(const struct session *session, const Pb__GetStatsResponse **stats, struct error *err);
