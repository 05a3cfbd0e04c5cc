#include "nm/tracker/label.h"

#include <strings.h>

#include "common/clock.h"
#include "common/log.h"
#include "proto/convert.h"

#define LABELS "yarn.nodemanager.node-labels."

int label_settings_read(struct config *config, struct label_settings *settings, struct error *err)
{
    const char *provider;
    int rc = config_string(config, LABELS "provider", "", &provider, err)
                 ?: config_string(config, LABELS "provider.configured-node-partition", "", &settings->name, err)
                 ?: config_int(config, LABELS "resync-interval-ms", 120000, 0, INT32_MAX, &settings->resend_ms, err);
    if (rc < 0)
        return rc;
    settings->is_reported = strcasecmp(provider, "config") == 0;
    if (!settings->is_reported && (*provider || *settings->name))
        log_warn("The node reports no label: Heddle does so only if " LABELS
                 "provider is config, and it is \"%s\"",
                 provider);
    return 0;
}

Pb__NodeLabels *label_to_send(struct label_report *report, const struct label_settings *settings,
                              bool is_registration, struct arena *arena)
{
    if (!settings->is_reported || (!is_registration && clock_monotonic_ms() < report->due_ms))
        return NULL;
    Pb__NodeLabels *labels = wire_new(&pb__node_labels__descriptor, arena);
    Pb__NodeLabel *label = wire_new(&pb__node_label__descriptor, arena);
    Pb__NodeLabel **list = ARENA_NEW(arena, Pb__NodeLabel *);
    if (!labels || !label || !list)
        return NULL;
    label->name = (char *)settings->name;
    *list = label;
    labels->nodelabels = list;
    labels->n_nodelabels = *settings->name ? 1 : 0;
    report->awaits_answer = true;
    return labels;
}

void label_answered(struct label_report *report, const struct label_settings *settings, bool is_accepted,
                    const char *why)
{
    if (!report->awaits_answer)
        return;
    if (!is_accepted && !report->was_refused)
        log_warn(
            "The ResourceManager does not take the label \"%s\": %s", settings->name,
            why && *why
                ? why
                : "it needs yarn.node-labels.enabled, and yarn.node-labels.configuration-type=distributed");
    else if (is_accepted && report->was_refused)
        log_info("The ResourceManager has now taken the label \"%s\"", settings->name);
    *report = (struct label_report){.due_ms = clock_monotonic_ms() + settings->resend_ms,
                                    .was_refused = !is_accepted};
}
