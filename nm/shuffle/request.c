#include "nm/shuffle/request.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

struct headers {
    struct text_span name, version;
    bool has_body;
};

struct parameters {
    unsigned jobs, reduces, keep_alives;
    struct text_span job, reduce, keep_alive;
};

/* Returns what precedes the first `mark`, and leaves what follows it. With no mark, `rest` becomes NULL. */
static struct text_span cut(struct text_span *rest, char mark)
{
    struct text_span head = *rest;
    const char *found = rest->len ? memchr(rest->at, mark, rest->len) : NULL;
    if (found)
        head.len = (size_t)(found - rest->at);
    *rest = found ? (struct text_span){found + 1, rest->len - head.len - 1} : (struct text_span){0};
    return head;
}

static struct text_span trim(struct text_span text)
{
    for (; text.len > 0 && (*text.at == ' ' || *text.at == '\t'); text.len--)
        text.at++;
    while (text.len > 0 && isspace((uint8_t)text.at[text.len - 1]))
        text.len--;
    return text;
}

static bool is(struct text_span text, const char *word)
{
    return text.len == strlen(word) && memcmp(text.at, word, text.len) == 0;
}

static bool is_any_case(struct text_span text, const char *word)
{
    return text.len == strlen(word) && strncasecmp(text.at, word, text.len) == 0;
}

static bool refuse(struct shuffle_request *request, enum http_status status, const char *complaint)
{
    request->status = status;
    request->complaint = complaint;
    return false;
}

static int hex_value(char digit)
{
    return isdigit((uint8_t)digit) ? digit - '0' : tolower((uint8_t)digit) - 'a' + 10;
}

static bool is_name_byte(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '_' ||
           (byte >= 'A' && byte <= 'Z') || byte == '-';
}

/* Decodes names with commas between them into `out`, which has room for one byte more than `text`. Returns
 * the bytes written, or zero if one is no plain name. */
static size_t decode_names(struct text_span text, char *out)
{
    size_t len = 0, name_len = 0;
    for (size_t i = 0; i <= text.len; i++) {
        char byte = ',';
        if (i < text.len)
            byte = text.at[i];
        if (byte == '%' && i + 2 < text.len && isxdigit((uint8_t)text.at[i + 1]) &&
            isxdigit((uint8_t)text.at[i + 2])) {
            byte = (char)(hex_value(text.at[i + 1]) << 4 | hex_value(text.at[i + 2]));
            i += 2;
        }
        if (is_name_byte(byte) && name_len < SHUFFLE_NAME_MAX_BYTES) {
            out[len++] = byte;
            name_len++;
        } else if (byte == ',' && name_len > 0) {
            out[len++] = '\0';
            name_len = 0;
        } else {
            return 0;
        }
    }
    return len;
}

static bool read_reduce(struct text_span text, int32_t *reduce)
{
    int64_t value = 0;
    for (size_t i = 0; i < text.len; i++)
        if (!isdigit((uint8_t)text.at[i]) || (value = value * 10 + text.at[i] - '0') > INT32_MAX)
            return false;
    *reduce = (int32_t)value;
    return text.len > 0;
}

static bool read_job(struct text_span text, char *job)
{
    size_t len = text.len <= SHUFFLE_NAME_MAX_BYTES ? decode_names(text, job) : 0;
    return len > 0 && strlen(job) + 1 == len;
}

static bool read_query(struct text_span query, struct shuffle_request *request)
{
    struct parameters seen = {0};
    while (query.at) {
        struct text_span value = cut(&query, '&'), key = cut(&value, '=');
        if (is(key, "map")) {
            size_t len = decode_names(value, request->maps + request->maps_len);
            if (len == 0)
                return refuse(request, HTTP_BAD_REQUEST, "A map's id may hold only letters, digits, _ and -");
            request->maps_len += len;
        } else if (is(key, "job")) {
            seen.jobs++;
            seen.job = value;
        } else if (is(key, "reduce")) {
            seen.reduces++;
            seen.reduce = value;
        } else if (is(key, "keepAlive")) {
            seen.keep_alives++;
            seen.keep_alive = value;
        }
    }
    request->keep_alive = seen.keep_alives == 1 && is_any_case(seen.keep_alive, "true");
    if (seen.jobs != 1 || seen.reduces != 1 || request->maps_len == 0)
        return refuse(request, HTTP_BAD_REQUEST, "The query needs one job, one reduce and at least one map");
    if (!read_reduce(seen.reduce, &request->reduce))
        return refuse(request, HTTP_BAD_REQUEST, "The value of reduce is not a reducer's number");
    return read_job(seen.job, request->job) ||
           refuse(request, HTTP_BAD_REQUEST, "A job's id may hold only letters, digits, _ and -");
}

static void keep_first(struct text_span *kept, struct text_span value)
{
    if (!kept->at)
        *kept = value;
}

static void read_header(struct text_span line, struct headers *headers, struct shuffle_request *request)
{
    struct text_span key = cut(&line, ':'), value = trim(line);
    if (is_any_case(key, "name"))
        keep_first(&headers->name, value);
    else if (is_any_case(key, "version"))
        keep_first(&headers->version, value);
    else if (is_any_case(key, "UrlHash"))
        keep_first(&request->hash, value);
    else if (is_any_case(key, "Transfer-Encoding") || (is_any_case(key, "Content-Length") && !is(value, "0")))
        headers->has_body = true;
}

static bool judge(struct text_span first_line, const struct headers *headers, struct shuffle_request *request)
{
    struct text_span method = cut(&first_line, ' '), query = request->target = cut(&first_line, ' ');
    if (!is(first_line, "HTTP/1.1") && !is(first_line, "HTTP/1.0"))
        return refuse(request, HTTP_BAD_REQUEST, "This is not an HTTP/1 request");
    if (!is(method, "GET"))
        return refuse(request, HTTP_METHOD_NOT_ALLOWED, "The only method is GET");
    if (headers->has_body)
        return refuse(request, HTTP_BAD_REQUEST, "A request may have no body");
    if (!is(headers->name, SHUFFLE_PROTOCOL_NAME) || !is(headers->version, SHUFFLE_PROTOCOL_VERSION))
        return refuse(request, HTTP_BAD_REQUEST,
                      "The headers must say name: " SHUFFLE_PROTOCOL_NAME
                      " and version: " SHUFFLE_PROTOCOL_VERSION);
    cut(&query, '?');
    return read_query(query, request);
}

size_t shuffle_request_parse(const uint8_t *bytes, size_t len, struct shuffle_request *request)
{
    struct text_span rest = {(const char *)bytes, MIN(len, SHUFFLE_REQUEST_MAX_BYTES)}, first_line = {0};
    struct headers headers = {0};
    request->status = HTTP_OK;
    request->hash = (struct text_span){0};
    request->maps_len = 0;
    for (;;) {
        struct text_span line = trim(cut(&rest, '\n'));
        if (!rest.at)
            break;
        if (first_line.len == 0) {
            first_line = line;
        } else if (line.len > 0) {
            read_header(line, &headers, request);
        } else {
            judge(first_line, &headers, request);
            return (size_t)(rest.at - (const char *)bytes);
        }
    }
    if (len < SHUFFLE_REQUEST_MAX_BYTES)
        return 0;
    refuse(request, HTTP_BAD_REQUEST, "The request is longer than 16 KB");
    return len;
}
