/* What profile.bpf.c shares with its loader. */
#pragma once

#include "common/spread.h"
#include "common/stages.h"

enum { PROFILE_NAMES_MAX = 128, PROFILE_SLOWEST = 10 };

/* Of an event or a thread. Padded with zeros. */
struct profile_name {
    char text[48];
};

struct profile_stages {
    struct spread of[STAGE_COUNT];
};

struct profile_step {
    __u64 ns;          /* Zero in an unused slot. */
    __u64 cpu_wait_ns; /* The part of it for which its thread had no CPU. */
    __s64 app_cluster_ms;
    __s32 app_number, grants;
    struct profile_name event;
    char queue[256];
};
