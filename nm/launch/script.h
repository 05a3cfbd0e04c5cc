/* The bash script that starts a container, by YARN's rules.
 *
 * The application's commands and variable values are shell text. They go between double quotes as they are,
 * so variables in them expand, and the commands are then parsed a second time by `bash -c`. */
#pragma once

#include "common/buf.h"
#include "nm/settings.h"
#include "proto/records.pb-c.h"

struct script_input {
    const struct launch_settings *settings;
    const Pb__ContainerLaunchContext *context;
    struct variables node; /* The NodeManager's own. Their values are plain text, and win over all others. */
    const char *log_dir;
};

/* Zero or -ENOMEM. */
int script_compose(const struct script_input *input, struct buf *script);
