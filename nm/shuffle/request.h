/* A fetcher's HTTP request. Reading one is a pure function of its bytes.
 *
 *   GET /mapOutput?job=JOB&reduce=N&map=ATTEMPT,ATTEMPT[&keepAlive=true] HTTP/1.1
 *   name: mapreduce
 *   version: 1.0.0
 *   UrlHash: BASE64 */
#pragma once

#include "common/base.h"

#define SHUFFLE_PROTOCOL_NAME "mapreduce"
#define SHUFFLE_PROTOCOL_VERSION "1.0.0"

enum { SHUFFLE_REQUEST_MAX_BYTES = 16 * 1024, SHUFFLE_NAME_MAX_BYTES = 255 };

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_INTERNAL_ERROR = 500,
};

struct text_span {
    const char *at;
    size_t len;
};

struct shuffle_request {
    enum http_status status;
    const char *complaint; /* Unless the status is HTTP_OK. The rest is then unset. */

    struct text_span target, hash; /* Parts of the input. The hash is empty if there is none. */
    int32_t reduce;
    bool keep_alive;
    char job[SHUFFLE_NAME_MAX_BYTES + 1];
    size_t maps_len;
    /* One or more names, each with a zero byte after it. Like `job`, none can lead out of a folder. */
    char maps[SHUFFLE_REQUEST_MAX_BYTES];
};

/* Returns the length of the request that `bytes` starts with, or zero if more must come first. */
size_t shuffle_request_parse(const uint8_t *bytes, size_t len, struct shuffle_request *request);
