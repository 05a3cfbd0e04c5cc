/* What `heddle profile` prints. */
#pragma once

#include "bpf/profile_probe.h"
#include "common/arena.h"

int findings_print(const struct profile_probe *probe, pid_t pid, double seconds, bool as_json,
                   struct arena *arena, struct error *err);
