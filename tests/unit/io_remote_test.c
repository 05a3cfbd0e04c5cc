/* Remote files: finding their servers, and every operation. The operations run in a local folder, or in the
 * one whose URL is the program's argument, which is how tests/compat tries them on a real HDFS. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "io/remote/remote.h"

#define ODD_NAME "a b+c%20d&e=f?g#h;i'\"名"

static const char *given_folder;
static struct error err;

#define OK(call)                                                                                             \
    do {                                                                                                     \
        if ((call) < 0)                                                                                      \
            fail_msg("%s", err.text);                                                                        \
    } while (0)

/* `keys` holds keys and values in turn. */
static int read_settings(const char *const *keys, struct remote_settings *settings)
{
    struct config *config = config_new();
    for (; *keys; keys += 2)
        OK(config_set(config, keys[0], keys[1], "test", &err));
    int rc = remote_settings_read(config, NULL, settings, &err);
    config_free(config);
    return rc;
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The servers, each followed by a space, or the error. */
static const char *servers_of(const char *const *keys, const char *text)
{
    static char joined[1024];
    AUTO_ARENA struct arena arena = {0};
    struct remote_settings settings = {0};
    struct remote_url url;
    struct remote_servers servers = {0};
    int rc = read_settings(keys, &settings) ?: remote_url_parse(text, &arena, &url, &err);
    rc = rc ?: remote_resolve(&settings, &url, &servers, &err);
    remote_settings_fini(&settings);
    *joined = '\0';
    for (size_t i = 0, len = 0; i < servers.count; i++)
        len += (size_t)snprintf(joined + len, sizeof(joined) - len, "%s ", servers.bases[i]);
    return rc < 0 ? err.text : joined;
}

static void one_namenode_is_found_by_its_rpc_address(UNUSED void **state)
{
    const char *const *keys = KEYS("fs.defaultFS", "hdfs://nn", "dfs.namenode.http-address", "0.0.0.0:50070");
    assert_string_equal(servers_of(keys, "/a"), "http://nn:50070 ");
    assert_string_equal(servers_of(keys, "hdfs:///a"), "http://nn:50070 ");
    assert_string_equal(servers_of(keys, "HDFS://NN:8020/a"), "http://nn:50070 ");
    assert_non_null(strstr(servers_of(keys, "hdfs://nn:9000/a"), "heddle.hdfs.http-address.nn"));
    assert_non_null(strstr(servers_of(keys, "hdfs://other/a"), "\"other\" is not known"));
    assert_string_equal(servers_of(keys, "file:/a"), "");
}

static void a_name_service_has_all_its_namenodes(UNUSED void **state)
{
    const char *const *keys =
        KEYS("dfs.nameservices", "ha,lone", "dfs.ha.namenodes.ha", "a, b", "dfs.http.policy", "HTTPS_ONLY",
             "dfs.namenode.rpc-address.ha.a", "one:8020", "dfs.namenode.https-address.ha.a", "0.0.0.0:1",
             "dfs.namenode.https-address.ha.b", "[::1]:2", "dfs.namenode.https-address.lone", "three");
    assert_string_equal(servers_of(keys, "hdfs://ha/a"), "https://one:1 https://[::1]:2 ");
    assert_string_equal(servers_of(keys, "swebhdfs://ha/a"), "https://one:1 https://[::1]:2 ");
    assert_string_equal(servers_of(keys, "hdfs://one/a"), "https://one:1 ");
    assert_string_equal(servers_of(keys, "hdfs://lone/a"), "https://three:9871 ");
    assert_string_equal(servers_of(keys, "webhdfs://one:7/a"), "http://one:7 ");
}

static void heddles_keys_come_first(UNUSED void **state)
{
    const char *const *keys =
        KEYS("fs.defaultFS", "hdfs://nn", "dfs.namenode.http-address", "nn:1", "heddle.hdfs.http-address",
             "gate:2", "heddle.hdfs.http-address.far.away", "http://a, https://b:3");
    assert_string_equal(servers_of(keys, "/a"), "http://gate:2 ");
    assert_string_equal(servers_of(keys, "hdfs://far.away:9000/a"), "http://a:9870 https://b:3 ");
    assert_non_null(strstr(servers_of(KEYS("heddle.hdfs.http-address.x", "ftp://a"), "/a"), "expected"));
}

static void a_host_cannot_change_the_meaning_of_a_url(UNUSED void **state)
{
    const char *const *keys = KEYS("fs.defaultFS", "file:///");
    assert_string_equal(servers_of(keys, "https://[::1]/a"), "https://[::1]:443 ");
    assert_non_null(strstr(servers_of(keys, "http://a@b/c"), "malformed"));
    assert_non_null(strstr(servers_of(keys, "webhdfs://a?op=DELETE/c"), "malformed"));
    assert_non_null(strstr(servers_of(keys, "hdfs:///c"), "names no host"));
    assert_non_null(strstr(servers_of(keys, "s3a://b/c"), "s3a://"));
}

static void put(struct remote *fs, const char *path, enum remote_write_mode how, const void *bytes,
                size_t len)
{
    struct remote_writer *writer;
    OK(remote_writer_open(fs, path, how, 0640, &writer, &err));
    for (size_t at = 0, step = 1; at < len; at += step, step *= 3)
        OK(remote_write(writer, (const char *)bytes + at, MIN(step, len - at), &err));
    OK(remote_writer_finish(writer, &err));
}

static void expect_content(struct remote *fs, const char *path, uint64_t offset, const void *bytes,
                           size_t len)
{
    AUTO_REMOTE_READER struct remote_reader *reader = NULL;
    AUTO_BUF struct buf all = {0};
    char block[5000];
    ssize_t got;
    OK(remote_reader_open(fs, path, offset, &reader, &err));
    while ((got = remote_read(reader, block, sizeof(block), &err)) > 0)
        buf_append(&all, block, (size_t)got);
    OK(got);
    assert_int_equal(all.len, len);
    assert_true(memcmp(buf_text(&all), bytes, len) == 0);
}

static int try_writer(struct remote *fs, const char *path, enum remote_write_mode how)
{
    static const char block[1 << 20];
    struct remote_writer *writer;
    int rc = remote_writer_open(fs, path, how, 0600, &writer, &err);
    for (int i = 0; rc == 0 && i < 8; i++)
        remote_write(writer, block, sizeof(block), NULL);
    return rc ?: remote_writer_finish(writer, &err);
}

static void try_bytes(struct remote *fs, const char *file, const char *missing)
{
    enum { SIZE = 5000000 };
    AUTO_FREE uint8_t *bytes = malloc(SIZE);
    for (size_t i = 0; bytes && i < SIZE; i++)
        bytes[i] = (uint8_t)(i * i >> 7);
    put(fs, file, REMOTE_CREATE, "", 0);
    expect_content(fs, file, 0, "", 0);
    assert_int_equal(try_writer(fs, file, REMOTE_CREATE), -EEXIST);
    assert_int_equal(try_writer(fs, missing, REMOTE_APPEND), -ENOENT);
    put(fs, file, REMOTE_REPLACE, bytes, SIZE - 100);
    put(fs, file, REMOTE_APPEND, bytes + SIZE - 100, 100);
    expect_content(fs, file, 0, bytes, SIZE);
    expect_content(fs, file, 1234567, bytes + 1234567, SIZE - 1234567);
    struct remote_reader *reader;
    assert_int_equal(remote_reader_open(fs, missing, 0, &reader, &err), -ENOENT);
}

static void try_names(struct remote *fs, struct arena *arena, const char *folder)
{
    const char *file = arena_printf(arena, "%s/%s", folder, ODD_NAME),
               *other = arena_printf(arena, "%s2", file);
    struct remote_status status;
    struct remote_entry *entries;
    size_t count;
    OK(remote_mkdirs(fs, folder, 01770, &err));
    OK(remote_mkdirs(fs, folder, 0700, &err));
    OK(remote_stat(fs, folder, &status, &err));
    assert_true(status.is_folder && status.mode == 01770);
    try_bytes(fs, file, other);
    put(fs, other, REMOTE_CREATE, "xyz", 3);
    OK(remote_set_mode(fs, other, 0604, &err));
    OK(remote_set_owner(fs, other, NULL, status.group, &err));
    OK(remote_list(fs, folder, arena, &entries, &count, &err));
    assert_int_equal(count, 2);
    assert_string_equal(entries[0].name, ODD_NAME);
    assert_true(entries[0].status.mode == 0640 && entries[0].status.modified_ms > 1500000000000);
    assert_true(entries[1].status.mode == 0604 && entries[1].status.bytes == 3);
    assert_int_equal(remote_list(fs, file, arena, &entries, &count, &err), -ENOTDIR);
    OK(remote_rename(fs, other, file, &err));
    expect_content(fs, file, 0, "xyz", 3);
    assert_int_equal(remote_rename(fs, other, file, &err), -ENOENT);
    assert_int_equal(remote_delete(fs, folder, false, &err), -ENOTEMPTY);
    OK(remote_delete(fs, folder, true, &err));
    OK(remote_delete(fs, folder, true, &err));
    assert_int_equal(remote_stat(fs, file, &status, &err), -ENOENT);
}

static void every_operation_works_under_any_name(UNUSED void **state)
{
    AUTO_ARENA struct arena arena = {0};
    char local[] = "/tmp/heddle-remote-XXXXXX";
    struct remote_settings settings = {0};
    struct remote_url url;
    struct remote *fs;
    OK(read_settings(KEYS("fs.defaultFS", "file:///"), &settings));
    OK(remote_url_parse(given_folder ?: mkdtemp(local), &arena, &url, &err));
    OK(remote_open(&settings, &url, NULL, &fs, &err));
    try_names(fs, &arena, arena_printf(&arena, "%s/above/%s", url.path, ODD_NAME));
    OK(remote_delete(fs, url.path, true, &err));
    remote_close(fs);
    remote_settings_fini(&settings);
}

int main(int argc, char **argv)
{
    given_folder = argc > 1 ? argv[1] : NULL;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_namenode_is_found_by_its_rpc_address),
        cmocka_unit_test(a_name_service_has_all_its_namenodes),
        cmocka_unit_test(heddles_keys_come_first),
        cmocka_unit_test(a_host_cannot_change_the_meaning_of_a_url),
        cmocka_unit_test(every_operation_works_under_any_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
