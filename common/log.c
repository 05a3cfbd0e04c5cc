#include "common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <time.h>

enum { MESSAGE_MAX = 2048, PREFIX_MAX = 64 };

enum log_level log_threshold = LOG_LEVEL_INFO;

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"DEBUG", "INFO", "WARN", "ERROR"};
    char message[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &utc);
    char line[PREFIX_MAX + 4 * MESSAGE_MAX];
    size_t len = strftime(line, PREFIX_MAX, "%Y-%m-%dT%H:%M:%S", &utc);
    len +=
        (size_t)snprintf(line + len, PREFIX_MAX - len, ".%03ldZ %-5s ", now.tv_nsec / 1000000, names[level]);
    for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
        if (*c < 0x20 || *c == 0x7f)
            len += (size_t)snprintf(line + len, 5, "\\x%02x", *c);
        else
            line[len++] = (char)*c;
    }
    line[len++] = '\n';
    while (write(STDERR_FILENO, line, len) < 0 && errno == EINTR)
        continue;
}
