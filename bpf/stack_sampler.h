/* Samples the stacks of a process while it is on a CPU. User stacks follow frame pointers. */
#pragma once

#include "bpf/stacks_records.h"
#include "common/error.h"

/* Of each thread's CPU time. A prime, so that it does not fall into step with periodic work. */
enum { STACK_SAMPLES_PER_SECOND = 997 };

struct stack_sampler;

typedef void stack_sample_fn(void *context, const struct stack_sample *sample);

/* Follows the threads that `pid` has, and those that they start, but not other programs that they run. */
int stack_sampler_new(pid_t pid, stack_sample_fn *on_sample, void *context, struct stack_sampler **sampler,
                      struct error *err);
/* Accepts NULL. */
void stack_sampler_free(struct stack_sampler *sampler);
/* Calls back with what has gathered. Call it several times a second. Returns how many were lost so far. */
uint64_t stack_sampler_drain(struct stack_sampler *sampler);
