/* What the loaders of BPF programs share. Include it before a skeleton. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "common/base.h"

#ifdef __clang_analyzer__ /* It assumes that no function in a system header frees its argument. */
#define bpf_object__destroy_skeleton(skeleton) free(skeleton)
#endif

/* Sends libbpf's warnings to the debug log, so that a failure is told in one line of ours. */
void loader_quieten(void);
/* Runs an iterator that prints nothing. */
int loader_iterate(const struct bpf_link *link);
