/* http:// and https:// URLs. */
#include "io/remote/backend.h"

enum { STATUS_OK = 200, STATUS_PARTIAL = 206, STATUS_PAST_THE_END = 416 };

static int ask(struct remote *fs, const char *method, const char *path, uint64_t offset,
               struct transfer **transfer, struct web_reply *reply, struct error *err)
{
    AUTO_BUF struct buf url = {0};
    buf_puts(&url, fs->servers.bases[0]);
    percent_encode(&url, path);
    if (fs->query)
        buf_printf(&url, "?%s", fs->query);
    struct web_request request = {method, buf_text(&url), .follows_redirects = true, .offset = offset};
    if (url.failed)
        return error_sys(err, -ENOMEM, "get %s", path);
    int rc = transfer_start(fs->client, &request, transfer, err);
    if (rc == 0)
        rc = transfer_reply(*transfer, reply, err);
    if (rc != 0 || reply->status == STATUS_OK ||
        (offset > 0 && (reply->status == STATUS_PARTIAL || reply->status == STATUS_PAST_THE_END)))
        return rc;
    return error_set(err, web_status_code(reply->status), "the server answered with HTTP status %ld",
                     reply->status);
}

static struct remote_status status_of(const struct web_reply *reply)
{
    return (struct remote_status){.bytes = reply->status == STATUS_OK ? reply->bytes : -1,
                                  .modified_ms = reply->modified_ms,
                                  .mode = 0444};
}

static int examine(struct remote *fs, const char *path, struct remote_status *status, struct error *err)
{
    AUTO_TRANSFER struct transfer *transfer = NULL;
    struct web_reply reply = {0};
    int rc = ask(fs, "HEAD", path, 0, &transfer, &reply, err);
    if (rc == 0)
        *status = status_of(&reply);
    return rc;
}

static int open_reader(struct remote *fs, const char *path, uint64_t offset, struct remote_reader *reader,
                       struct error *err)
{
    struct web_reply reply = {0};
    int rc = ask(fs, "GET", path, offset, &reader->transfer, &reply, err);
    if (rc < 0)
        return rc;
    reader->status = status_of(&reply);
    if (reply.status != STATUS_PARTIAL)
        reader->skip_bytes = reply.status == STATUS_OK ? offset : UINT64_MAX;
    return 0;
}

const struct backend http_backend = {.stat = examine, .read = open_reader};
