/* Attaches profile.bpf.c to a running ResourceManager. Nothing is pinned, so all of it goes with the calling
 * process, however that ends. */
#pragma once

#include "bpf/profile_records.h"
#include "common/error.h"

struct profile_probe;

/* -EPERM or -EACCES without the privilege; -ENOENT if the process lacks the probes. */
int profile_probe_new(pid_t pid, struct profile_probe **probe, struct error *err);
/* The figures stay. */
void profile_probe_detach(struct profile_probe *probe);
/* Accepts NULL. */
void profile_probe_free(struct profile_probe *probe);

/* These two walk their figures: start with a zeroed name. False after the last. */
bool profile_probe_next_event(const struct profile_probe *probe, struct profile_name *name,
                              struct profile_stages *stages);
bool profile_probe_next_cpu_wait(const struct profile_probe *probe, struct profile_name *thread,
                                 struct spread *waits);
/* Slowest first. Returns how many. */
size_t profile_probe_slowest(const struct profile_probe *probe, struct profile_step steps[PROFILE_SLOWEST]);
