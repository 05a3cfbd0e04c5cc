/* The label that a node gives itself. It goes with each registration and then with a heartbeat at intervals,
 * because the ResourceManager refuses a label until an administrator has added it. */
#pragma once

#include "common/arena.h"
#include "common/config.h"
#include "proto/tracker.pb-c.h"

struct label_settings {
    bool is_reported;
    const char *name; /* Empty for the default partition. */
    int64_t resend_ms;
};

/* `settings` borrows from `config`. */
int label_settings_read(struct config *config, struct label_settings *settings, struct error *err);

/* Starts zeroed. */
struct label_report {
    int64_t due_ms;
    bool awaits_answer, was_refused;
};

/* For a registration, or for a heartbeat if it is due. NULL if there is nothing to send, or `arena` fails. */
Pb__NodeLabels *label_to_send(struct label_report *report, const struct label_settings *settings,
                              bool is_registration, struct arena *arena);
/* Call it with each normal reply. `why` may be NULL. */
void label_answered(struct label_report *report, const struct label_settings *settings, bool is_accepted,
                    const char *why);
