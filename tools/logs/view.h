/* The containers of the application that `heddle logs` shows, and the output. logs.c reads what exists now,
 * and tail.c follows. */
#pragma once

#include "common/buf.h"
#include "common/table.h"
#include "tools/client/follow.h"
#include "tools/client/stored.h"

struct shown_container {
    struct view *view;
    struct log_stream stream; /* Has its id and its positions, and its node if it is listed. */
    const char *node;
    bool is_listed; /* By the ResourceManager, which alone knows the next three. */
    bool is_am, is_finished, has_run;
    bool is_followed;
    const char *problem;  /* Why its node did not give all of its logs, or NULL. */
    bool is_node_problem; /* The node has it for every container. */
    struct buf files;     /* For --json. */
};

struct view {
    const struct session *session;
    struct app_id app;
    struct arena *arena;
    bool wants_json, is_following;
    struct table by_id;
    struct buf containers; /* Pointers, in order of first appearance. */

    const char *user; /* The application's, or NULL. */
    bool is_over;
    bool has_list; /* The ResourceManager has listed containers. */
    int64_t omitted_containers;
    bool has_refusing_node;

    struct stored_logs *stored;
    bool needs_store;     /* The nodes may not have given everything. */
    bool has_seen_upload; /* A file has been read, or a node has spoken of one. */
    struct error store_failure;

    const struct shown_container *current; /* Whose file is being printed. */
    struct buf current_file;
    uint64_t current_identity;
    bool line_is_open;
    bool is_out_of_memory;
};

static inline size_t view_count(const struct view *view)
{
    return view->containers.len / sizeof(struct shown_container *);
}

static inline struct shown_container *view_at(const struct view *view, size_t index)
{
    return ((struct shown_container **)(void *)view->containers.data)[index];
}

void view_fini(struct view *view);

/* Asks the ResourceManager for the containers, with the failures of query_usage. */
int view_list(struct view *view, struct error *err);
/* Shows what is new among the aggregated logs. A failure is kept in the view. */
void view_read_store(struct view *view);
/* Negative once there is no point in showing more. */
int view_show(struct shown_container *container, const Pb__LogChunk *chunk);
void view_set_problem(struct shown_container *container, const char *problem, bool is_node_problem);
/* Ends the output, and says what is missing. Returns the exit status, or a negative errno. */
int view_conclude(struct view *view, struct error *err);

/* tail.c: shows the logs as they grow, until the application has ended. */
int view_follow(struct view *view, struct error *err);
