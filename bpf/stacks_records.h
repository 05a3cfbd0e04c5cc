/* What stacks.bpf.c shares with its loader. */
#pragma once

#include <linux/types.h>

enum { STACK_FRAMES_MAX = 127 };

/* Each stack starts with the innermost frame. */
struct stack_sample {
    char thread[16];
    __u32 kernel_depth, user_depth;
    __u64 kernel[STACK_FRAMES_MAX], user[STACK_FRAMES_MAX];
};
