/* The two small languages of the command line: a phase, and a group of blocked applications. */
#pragma once

#include "common/error.h"

enum { POLL_AS_SPARK = 0, DAY_MS = 86400000, CONTAINERS_PER_NODE_MAX = 1000 };

/* A stretch of steady load, with figures of its own in the report. */
struct phase {
    const char *name;
    int64_t ms;
    int64_t asks_per_second;
    int64_t ask_size;      /* Zero means --ask-size. */
    int64_t local_percent; /* Of the asks, those that prefer some hosts. */
    int64_t poll_ms; /* Between an ApplicationMaster's calls while its ask is unmet, or POLL_AS_SPARK. */
    int64_t turnover_per_second; /* Standing containers that end, and are asked for again. */
    int64_t containers_per_node; /* The cluster is first filled up to this, unless it is zero. */
    int64_t listing;             /* One if a client lists every application, over and over. */
    int64_t beat_every;          /* Above one, nodes keep only one heartbeat in so many. */
    bool short_heartbeats;
};

enum blocked_by {
    NOT_BLOCKED,
    BLOCKED_BY_HOST,  /* It insists on a host that is not there. */
    BLOCKED_BY_LIMIT, /* It wants more than its queue or user may have, and keeps what it gets. */
    BLOCKED_ACCEPTED, /* Its queue does not let it start, so it has no ApplicationMaster. */
};

/* Applications that are dealt out to the queues in turn. */
struct app_group {
    enum blocked_by blocked_by;
    int64_t count;
    const char *const *queues;
    size_t queue_count;
};

int parse_number(const char *what, const char *text, int64_t min, int64_t max, int64_t *number,
                 struct error *err);
/* Reads KEY=VALUE,... and keeps pointers into it. */
int phase_parse(struct phase *phase, char *spec, struct error *err);
/* Reads HOW:COUNT:QUEUES, but for the last part, which `queues` is left pointing to. */
int app_group_parse(struct app_group *group, char *spec, const char **queues, struct error *err);
