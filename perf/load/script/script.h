/* A script, read from JSON and checked, so that playing it meets no bad index. */
#pragma once

#include "common/arena.h"
#include "common/error.h"
#include "common/resource.h"

enum { TASK_HOSTS_MAX = 8 };

struct script_node {
    struct resource size;
    const char *rack;
};

struct script_app {
    const char *user, *queue;
    struct resource size; /* Of each container. */
};

struct script_task {
    int64_t app, at_ms, run_ms;
    int64_t nodes[TASK_HOSTS_MAX]; /* Those that have its data. */
    size_t node_count;
};

enum step_kind {
    STEP_SUBMIT,
    STEP_REGISTER,
    STEP_ASK,
    STEP_RELEASE,
    STEP_TURN_OVER,
    STEP_FINISH,
    STEP_WORK,
    STEP_REPORT
};

struct step {
    enum step_kind kind;
    int64_t app, count;
    struct script_task *tasks; /* STEP_WORK has `count` of them, in order of time. */
};

struct script {
    struct script_node *nodes;
    struct script_app *apps;
    struct step *steps;
    int64_t *beat_order; /* The nodes in the order of their heartbeats, or NULL for that of the list. */
    int64_t node_count, app_count, step_count;
};

/* What `script` points to is in `arena`. */
int script_read(const char *path, struct arena *arena, struct script *script, struct error *err);
