/* Names the code at an address, in the kernel or in one process. */
#pragma once

#include "common/error.h"

struct symbols;

/* Both read all that they need at once, so the process may end afterwards. NULL without memory. What cannot
 * be read just has no names. */
struct symbols *symbols_of_kernel(void);
struct symbols *symbols_of_process(pid_t pid);
/* Accepts NULL. */
void symbols_free(struct symbols *symbols);

/* The function, or else its file in brackets, or else NULL. It lasts as long as `symbols`. */
const char *symbols_find(const struct symbols *symbols, uint64_t address);
