/* Log lines on standard error. Safe from any thread: a line is one write. Control characters are escaped, so
 * text from a peer cannot forge a line. */
#pragma once

#include "common/base.h"

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR };

/* Lines below this level are dropped. Set it before threads start. The default is LOG_LEVEL_INFO. */
extern enum log_level log_threshold;

void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#define LOG_AT(level, ...) ((level) >= log_threshold ? log_write(level, __VA_ARGS__) : (void)0)
#define log_debug(...) LOG_AT(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) LOG_AT(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) LOG_AT(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) LOG_AT(LOG_LEVEL_ERROR, __VA_ARGS__)
