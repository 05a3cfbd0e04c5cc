#include "tools/run/output.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/cli/text.h"
#include "tools/run/interrupt.h"

#define OUR_OWN UINT64_MAX

void output_init(struct output *output, int out_fd, int err_fd, bool verbatim)
{
    struct stat out, err;
    bool same = fstat(out_fd, &out) == 0 && fstat(err_fd, &err) == 0 && out.st_dev == err.st_dev &&
                out.st_ino == err.st_ino;
    *output = (struct output){.sinks = {{.fd = out_fd}, {.fd = err_fd}}, .verbatim = verbatim};
    output->out = &output->sinks[0];
    output->err = &output->sinks[!same];
}

static void write_all(struct output *output, int fd, const uint8_t *bytes, size_t len)
{
    while (len > 0 && !output->failure) {
        ssize_t written = interrupt_received() ? 0 : write(fd, bytes, len);
        if (written > 0) {
            bytes += written;
            len -= (size_t)written;
        } else if (interrupt_received()) {
            output->failure = -EINTR;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            output->failure = -errno;
        }
    }
}

/* A line that its writer left unfinished gets a newline only once somebody else writes. */
static void put(struct output *output, struct sink *sink, uint64_t writer, const uint8_t *bytes, size_t len)
{
    if (len == 0)
        return;
    if (sink->open_line && sink->open_line != writer && (!output->verbatim || writer == OUR_OWN))
        write_all(output, sink->fd, (const uint8_t *)"\n", 1);
    write_all(output, sink->fd, bytes, len);
    sink->open_line = bytes[len - 1] == '\n' ? 0 : writer;
}

void output_write(struct output *output, struct sink *sink, struct writer *writer, const uint8_t *bytes,
                  size_t len)
{
    if (!writer->id)
        writer->id = ++output->writer_count;
    const uint8_t *newline = len ? memrchr(bytes, '\n', len) : NULL;
    size_t ready = newline ? (size_t)(newline + 1 - bytes) : 0;
    if (output->verbatim || (!ready && writer->partial.len + len > OUTPUT_LINE_MAX))
        ready = len;
    if (ready) {
        output_close(output, sink, writer);
        put(output, sink, writer->id, bytes, ready);
    }
    if (ready < len)
        buf_append(&writer->partial, bytes + ready, len - ready);
    if (writer->partial.failed && !output->failure)
        output->failure = -ENOMEM;
}

void output_close(struct output *output, struct sink *sink, struct writer *writer)
{
    put(output, sink, writer->id, writer->partial.data, writer->partial.len);
    buf_fini(&writer->partial);
}

void output_notice(struct output *output, const char *format, ...)
{
    AUTO_BUF struct buf line = {0};
    va_list arguments;
    va_start(arguments, format);
    notice_format(&line, format, arguments);
    va_end(arguments);
    put(output, output->err, OUR_OWN, line.data, line.len);
}
