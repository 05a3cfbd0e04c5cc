/* heddle-fetch: fetches a whole shuffle from one node as reducers do, and compares every byte with the files.
 *
 *   heddle-fetch PORT KEY JOB PREFIX MAPS REDUCERS CONNECTIONS keep-alive|close
 *
 * Run it in the job's output folder. The maps are PREFIX000000, PREFIX000001... It prints the bytes of the
 * segments, or the first fault. */
#include <endian.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/buf.h"
#include "io/address.h"
#include "proto/token.h"

enum { MAPS_PER_REQUEST = 20, INPUT_BYTES = 256 * 1024, MAX_CONNECTIONS = 256, PATIENCE_S = 120 };

struct map {
    char name[NAME_MAX + 1];
    const uint8_t *data;
    const uint64_t *index;
};

struct run {
    union address server;
    struct master_key key;
    const char *job;
    struct map *maps;
    size_t map_count, reducers;
    bool keeps_alive;
    atomic_size_t next_request;
    atomic_uint_fast64_t bytes;
};

struct fetcher {
    struct run *run;
    struct signer *signer;
    int fd;
    uint64_t taken;
    size_t start, end;
    uint8_t input[INPUT_BYTES];
};

static const void *map_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    const void *bytes = fd < 0 || fstat(fd, &status) < 0
                            ? MAP_FAILED
                            : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (bytes == MAP_FAILED)
        err(EXIT_FAILURE, "%s", path);
    return bytes;
}

/* Takes at least one byte and at most *len. */
static const uint8_t *take(struct fetcher *fetcher, size_t *len)
{
    if (fetcher->start == fetcher->end) {
        ssize_t got = recv(fetcher->fd, fetcher->input, sizeof(fetcher->input), 0);
        if (got <= 0)
            (got < 0 ? err : errx)(EXIT_FAILURE, "a reply is incomplete");
        fetcher->start = 0;
        fetcher->end = (size_t)got;
    }
    *len = MIN(*len, fetcher->end - fetcher->start);
    fetcher->start += *len;
    fetcher->taken += *len;
    return fetcher->input + fetcher->start - *len;
}

static uint8_t take_byte(struct fetcher *fetcher)
{
    return *take(fetcher, &(size_t){1});
}

static bool takes_bytes(struct fetcher *fetcher, const void *expected, size_t left)
{
    for (size_t len; left > 0; left -= len, expected = (const uint8_t *)expected + len) {
        len = left;
        const uint8_t *got = take(fetcher, &len);
        if (memcmp(got, expected, len) != 0)
            return false;
    }
    return true;
}

static bool takes_vint(struct fetcher *fetcher, uint64_t expected)
{
    uint64_t first = take_byte(fetcher), value = first < 0x80 ? first : 0;
    for (; first >= 0x88 && first < 0x90; first++)
        value = value << 8 | take_byte(fetcher);
    return value == expected;
}

static void sign(struct fetcher *fetcher, const char *text, char hash[32])
{
    uint8_t digest[TOKEN_PASSWORD_BYTES];
    if (token_password(fetcher->signer, &fetcher->run->key,
                       (ProtobufCBinaryData){strlen(text), (uint8_t *)text}, digest) < 0)
        errx(EXIT_FAILURE, "cannot sign a request");
    EVP_EncodeBlock((uint8_t *)hash, digest, sizeof(digest));
}

static void ask(struct fetcher *fetcher, size_t reduce, size_t first, size_t end, char reply_hash[32])
{
    const struct run *run = fetcher->run;
    AUTO_BUF struct buf url = {0};
    AUTO_BUF struct buf request = {0};
    buf_printf(&url, "%d/mapOutput?job=%s&reduce=%zu&map=", address_port(&run->server), run->job, reduce);
    for (size_t i = first; i < end; i++)
        buf_printf(&url, "%s%s", i > first ? "," : "", run->maps[i].name);
    if (run->keeps_alive)
        buf_puts(&url, "&keepAlive=true");
    char hash[32];
    sign(fetcher, buf_text(&url), hash);
    sign(fetcher, hash, reply_hash);
    buf_printf(&request, "GET %s HTTP/1.1\r\n", strchr(buf_text(&url), '/') ?: "");
    buf_printf(&request, "UrlHash: %s\r\nname: mapreduce\r\nversion: 1.0.0\r\nHost: localhost\r\n\r\n", hash);
    if (fetcher->fd < 0) {
        struct timeval patience = {.tv_sec = PATIENCE_S};
        fetcher->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (setsockopt(fetcher->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
            connect(fetcher->fd, &run->server.any, address_len(&run->server)) < 0)
            err(EXIT_FAILURE, "connect");
    }
    if (send(fetcher->fd, request.data, request.len, MSG_NOSIGNAL) != (ssize_t)request.len)
        err(EXIT_FAILURE, "send a request");
}

/* Returns the length of the body. */
static uint64_t take_head(struct fetcher *fetcher, const char *reply_hash)
{
    char head[1024] = "";
    for (size_t len = 0; len < sizeof(head) - 1 && (len < 4 || strcmp(head + len - 4, "\r\n\r\n") != 0);
         len++)
        head[len] = (char)take_byte(fetcher);
    const char *length = strcasestr(head, "content-length:");
    if (strncmp(head, "HTTP/1.1 200", strlen("HTTP/1.1 200")) != 0 || !strstr(head, reply_hash) || !length)
        errx(EXIT_FAILURE, "a reply starts with %s", head);
    return strtoull(length + strlen("content-length:"), NULL, 10);
}

static void take_segment(struct fetcher *fetcher, const struct map *map, size_t reduce)
{
    const uint64_t *record = map->index + 3 * reduce;
    uint64_t len = be64toh(record[2]);
    if (!takes_vint(fetcher, strlen(map->name)) || !takes_bytes(fetcher, map->name, strlen(map->name)) ||
        !takes_vint(fetcher, len) || !takes_vint(fetcher, be64toh(record[1])) ||
        !takes_vint(fetcher, reduce) || !takes_bytes(fetcher, map->data + be64toh(record[0]), len))
        errx(EXIT_FAILURE, "segment %zu of %s differs from the file", reduce, map->name);
    atomic_fetch_add(&fetcher->run->bytes, len);
}

static void *fetch(void *argument)
{
    struct run *run = argument;
    struct fetcher *fetcher = calloc(1, sizeof(*fetcher));
    if (!fetcher || !(fetcher->signer = signer_new()))
        errx(EXIT_FAILURE, "out of memory");
    fetcher->run = run;
    fetcher->fd = -1;
    size_t per_reducer = (run->map_count + MAPS_PER_REQUEST - 1) / MAPS_PER_REQUEST;
    for (size_t number; (number = atomic_fetch_add(&run->next_request, 1)) < per_reducer * run->reducers;) {
        size_t reduce = number / per_reducer, first = number % per_reducer * MAPS_PER_REQUEST;
        size_t end = MIN(first + MAPS_PER_REQUEST, run->map_count);
        char reply_hash[32];
        ask(fetcher, reduce, first, end, reply_hash);
        uint64_t length = take_head(fetcher, reply_hash);
        fetcher->taken = 0;
        for (size_t i = first; i < end; i++)
            take_segment(fetcher, &run->maps[i], reduce);
        if (fetcher->taken != length || fetcher->start != fetcher->end)
            errx(EXIT_FAILURE, "a reply has the wrong length");
        if (!run->keeps_alive) {
            close(fetcher->fd);
            fetcher->fd = -1;
        }
    }
    cleanup_close(&fetcher->fd);
    signer_free(fetcher->signer);
    free(fetcher);
    return NULL;
}

static size_t number_from(const char *text, size_t max)
{
    char *end;
    size_t number = strtoul(text, &end, 10);
    if (*end || number == 0 || number > max)
        errx(2, "\"%s\" is not a number from 1 to %zu", text, max);
    return number;
}

int main(int argc, char **argv)
{
    static struct run run;
    if (argc != 9 ||
        master_key_set(&run.key, 0, (ProtobufCBinaryData){strlen(argv[2]), (uint8_t *)argv[2]}) < 0)
        errx(2, "usage: heddle-fetch PORT KEY JOB PREFIX MAPS REDUCERS CONNECTIONS keep-alive|close");
    address_parse("127.0.0.1", (uint16_t)number_from(argv[1], UINT16_MAX), &run.server);
    run.job = argv[3];
    run.map_count = number_from(argv[5], INT32_MAX);
    run.reducers = number_from(argv[6], INT32_MAX);
    size_t connections = number_from(argv[7], MAX_CONNECTIONS);
    run.keeps_alive = strcmp(argv[8], "keep-alive") == 0;
    if (!(run.maps = calloc(run.map_count, sizeof(*run.maps))))
        errx(EXIT_FAILURE, "out of memory");
    for (size_t i = 0; i < run.map_count; i++) {
        struct map *map = &run.maps[i];
        snprintf(map->name, sizeof(map->name), "%s%06zu", argv[4], i);
        map->data = map_file(map->name, "file.out");
        map->index = map_file(map->name, "file.out.index");
    }
    pthread_t threads[MAX_CONNECTIONS];
    for (size_t i = 0; i < connections; i++)
        if (pthread_create(&threads[i], NULL, fetch, &run) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    for (size_t i = 0; i < connections; i++)
        pthread_join(threads[i], NULL);
    printf("%" PRIuFAST64 "\n", atomic_load(&run.bytes));
    return EXIT_SUCCESS;
}
