#include "bpf/loader.h"

#include <errno.h>

#include "common/log.h"

PRINTF_LIKE(2, 0)
static int on_libbpf_message(enum libbpf_print_level level, const char *format, va_list values)
{
    char text[512];
    if (level == LIBBPF_WARN && vsnprintf(text, sizeof(text), format, values) > 0)
        log_debug("%s", text);
    return 0;
}

void loader_quieten(void)
{
    libbpf_set_print(on_libbpf_message);
}

int loader_iterate(const struct bpf_link *link)
{
    AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(link));
    char nothing;
    return fd < 0 || read(fd, &nothing, 1) < 0 ? -errno : 0;
}
