/* The command's view of its tasks: it reads a master's events, follows each container that they name, and
 * passes on its output and then its end. It outlives a lost master. */
#pragma once

#include "tools/client/follow.h"
#include "tools/run/event.h"
#include "tools/run/output.h"

struct relay {
    struct output *output;
    struct follower *follower;
    uint32_t task_count;
    struct relayed **latest; /* For each task, its last container that is still of interest. */
    struct list containers;
    ProtobufCBinaryData finished; /* A bit for each task that is over for good. */
    uint32_t running, succeeded, failed, notices;
    int first_failure;  /* As an exit status of ours. */
    bool output_is_cut; /* Some output that should have been shown was not. */
    bool knows_refusal; /* A node has said that it does not serve logs. */
    bool out_of_memory;

    /* About the current master. */
    struct log_stream master;
    struct buf events; /* The start of a line. */
    struct buf master_log;
    bool master_is_followed, master_was_heard, master_is_done, master_is_unreadable;
    bool app_is_over;
};

/* Call relay_fini even after a failure. */
int relay_init(struct relay *relay, const struct session *session, struct output *output,
               uint32_t task_count);
void relay_fini(struct relay *relay);

/* Before each application. */
void relay_begin(struct relay *relay);
void relay_follow_master(struct relay *relay, struct container_id container, const struct endpoint *node);
/* From now on no stream waits for long, nor at all for the node of a master that `was_lost`. */
void relay_app_is_over(struct relay *relay, bool was_lost);
/* Whether every log has been read to its end. */
bool relay_is_drained(const struct relay *relay);
/* Once drained: settles the containers whose end the master never told, with `records` if there are any.
 * Those that failed count as over unless they `may_retry`. */
void relay_settle(struct relay *relay, const Pb__GetUsageResponse *records, bool may_retry);
