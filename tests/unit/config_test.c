#include "common/config.h"

#include <errno.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define SITE(body) "<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>\n" body "</configuration>\n"
#define PROPERTY(key, value) "<property><name>" key "</name><value>" value "</value></property>\n"
#define FINAL(key, value)                                                                                    \
    "<property><name>" key "</name><value>" value "</value><final>true</final></property>\n"

/* Each test runs in an empty directory of its own, with a new config. */
static char dir[PATH_MAX];
static struct config *config;
static struct error err;

static int set_up(UNUSED void **state)
{
    snprintf(dir, sizeof(dir), "/tmp/heddle-config-XXXXXX");
    unsetenv("HADOOP_LOG_DIR");
    config = config_new();
    return config && mkdtemp(dir) ? chdir(dir) : -1;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *position)
{
    return remove(path);
}

static int tear_down(UNUSED void **state)
{
    config_free(config);
    return chdir("/") < 0 ? -1 : nftw(dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_bytes(const char *path, const void *bytes, size_t len)
{
    AUTO_FCLOSE FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, len, file), len);
}

static void write_file(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

static int try_load(const char *text)
{
    write_file("site.xml", text);
    return config_load_file(config, "site.xml", &err);
}

static void load(const char *text)
{
    if (try_load(text) < 0)
        fail_msg("%s", err.text);
}

static void set(const char *key, const char *value)
{
    assert_int_equal(config_set(config, key, value, "--set", &err), 0);
}

static const char *get(const char *key)
{
    const char *value = "";
    if (config_string(config, key, "(unset)", &value, &err) < 0)
        fail_msg("%s", err.text);
    return value;
}

static const char *expanded(const char *value)
{
    set("probe", value);
    return get("probe");
}

static void assert_failure(int rc, const char *start)
{
    assert_true(rc < 0);
    if (strncmp(err.text, start, strlen(start)) != 0)
        fail_msg("\"%s\" does not start with \"%s\"", err.text, start);
}

static void later_definitions_win_unless_the_earlier_is_final(UNUSED void **state)
{
    write_file("core-site.xml", SITE(PROPERTY("a", "core") FINAL("b", "core") FINAL("locked", "")));
    write_file("yarn-site.xml",
               SITE(PROPERTY("a", "1") PROPERTY("a", "2") PROPERTY("b", "yarn") PROPERTY("locked", "yarn")));
    assert_int_equal(config_load_dir(config, ".", &err), 0);
    assert_string_equal(get("a"), "2");
    assert_string_equal(get("b"), "core");
    assert_string_equal(get("locked"), "(unset)");
    set("b", "forced");
    assert_string_equal(get("b"), "forced");
}

static void an_empty_value_element_changes_nothing(UNUSED void **state)
{
    load(SITE(PROPERTY("a", "1") PROPERTY("a", "") PROPERTY("b", "1") PROPERTY("b", " ") PROPERTY("c", "")));
    assert_string_equal(get("a"), "1");
    assert_string_equal(get("b"), "(unset)");
    assert_true(config_has(config, "b"));
    assert_false(config_has(config, "c"));
}

static void loose_forms_are_read(UNUSED void **state)
{
    load("<!DOCTYPE settings SYSTEM 'absent.dtd' [<!ENTITY host 'rm1'>]>\n"
         "<settings> # stray text\n"
         "<property name='short' value='x' final='true'/><property name='short' value='y'/>\n"
         "<group><property><value>v</value><note>n</note><name>\n  nested\n</name></property></group>\n"
         "<property><name>mixed</name><value>&host;<!-- gap -->&amp;<![CDATA[<b>]]></value></property>\n"
         "<property><value>nameless</value></property>\n"
         "</settings>");
    assert_string_equal(get("short"), "x");
    assert_string_equal(get("nested"), "v");
    assert_string_equal(get("mixed"), "rm1&<b>");
}

static void encodings_and_line_ends_are_understood(UNUSED void **state)
{
    load("\xef\xbb\xbf<configuration>\r\n" PROPERTY("bom", "a\r\nb") "</configuration>\r\n");
    assert_string_equal(get("bom"), "a\nb");
    load("<?xml version='1.0' encoding='windows-1252'?>" SITE(PROPERTY("legacy", "\x80\xe9")));
    assert_string_equal(get("legacy"), "€é");
    static const uint16_t utf16[] = u"\ufeff<property name='wide' value='é'/>";
    write_bytes("wide.xml", utf16, sizeof(utf16) - sizeof(utf16[0]));
    assert_int_equal(config_load_file(config, "wide.xml", &err), 0);
    assert_string_equal(get("wide"), "é");
}

static void a_deprecated_key_is_its_successor(UNUSED void **state)
{
    load(SITE(PROPERTY("hadoop.zk.timeout-ms", "1") PROPERTY("yarn.resourcemanager.zk-timeout-ms", "soon")));
    assert_string_equal(get("hadoop.zk.timeout-ms"), "soon");
    assert_string_equal(expanded("${yarn.resourcemanager.zk-timeout-ms}"), "soon");
    assert_failure(config_reject(config, "hadoop.zk.timeout-ms", &err, "no"),
                   "site.xml:3: yarn.resourcemanager.zk-timeout-ms is \"soon\": no");
}

static void variables_expand(UNUSED void **state)
{
    load(SITE(PROPERTY("id", "rm1") PROPERTY("host.rm1", "${name}.example") PROPERTY("name", "a")));
    assert_string_equal(expanded("${host.${id}}:${id}"), "a.example:rm1");
    assert_string_equal(expanded("$id ${} ${a b} ${id} ${id"), "$id ${} ${a b} rm1 ${id");
    assert_string_equal(expanded("${id} ${unknown} ${id}"), "rm1 ${unknown} ${id}");
    assert_string_equal(expanded("${yarn.scheduler.minimum-allocation-mb}"), "1024");
    set("user.name", "ada");
    assert_string_equal(expanded("${yarn.nodemanager.log-dirs}"), "/tmp/hadoop-ada/logs/userlogs");

    const char *value;
    assert_int_equal(config_string(config, "absent", "${yarn.resourcemanager.hostname}:1", &value, &err), 0);
    assert_string_equal(value, "127.0.0.1:1");
    assert_int_equal(config_string(config, "absent", NULL, &value, &err), 0);
    assert_null(value);
}

static void environment_variables_have_shell_defaults(UNUSED void **state)
{
    setenv("HEDDLE_FULL", "x", 1);
    setenv("HEDDLE_EMPTY", "", 1);
    set("id", "rm1");
    assert_string_equal(expanded("${env.HEDDLE_FULL} ${env.HEDDLE_FULL:-d} ${env.HEDDLE_FULL-d}"), "x x x");
    assert_string_equal(expanded("[${env.HEDDLE_EMPTY:-d}] [${env.HEDDLE_EMPTY-d}]"), "[d] []");
    assert_string_equal(expanded("${env.HEDDLE_UNSET:-a-b} ${env.HEDDLE_UNSET-${id}}"), "a-b rm1");
    assert_string_equal(expanded("${env.HEDDLE_UNSET}"), "${env.HEDDLE_UNSET}");
}

static void a_loop_of_variables_is_reported(UNUSED void **state)
{
    const char *value;
    load(SITE(PROPERTY("a", "${b}") PROPERTY("b", "${a}") PROPERTY("self", "${self}${self}")));
    assert_failure(config_string(config, "a", NULL, &value, &err),
                   "site.xml:2: a is \"${b}\": its variables form a loop through ${b}");
    assert_failure(config_string(config, "self", NULL, &value, &err), "site.xml:4: self is");
}

static void includes_are_read_in_place(UNUSED void **state)
{
    assert_int_equal(mkdir("sub", 0700), 0);
    write_file("sub/one.xml", SITE(PROPERTY("a", "one") PROPERTY("b", "one") "<xi:include href='two.xml'/>"
                                                                             "<xi:include href='top.xml'/>"));
    write_file("sub/two.xml", PROPERTY("c", "two"));
    write_file("top.xml", PROPERTY("d", "top"));
    load(SITE(PROPERTY("a", "site") "<xi:include href='sub/one.xml'/>" PROPERTY("b", "site")));
    assert_string_equal(expanded("${a} ${b} ${c} ${d}"), "one site two top");
    assert_failure(config_reject(config, "c", &err, "no"), "sub/two.xml:1: c is");

    char text[2 * PATH_MAX];
    write_file("with space.xml", PROPERTY("e", "url"));
    snprintf(text, sizeof(text), SITE("<xi:include href='file://%s/with%%20space.xml'/>"), dir);
    load(text);
    assert_string_equal(get("e"), "url");
}

#define INCLUDE_OR(href, body) "<xi:include href='" href "'><xi:fallback>" body "</xi:fallback></xi:include>"

static void a_fallback_stands_in_only_for_a_missing_file(UNUSED void **state)
{
    write_file("there.xml", SITE(""));
    load(SITE(INCLUDE_OR("there.xml", PROPERTY("a", "1")) INCLUDE_OR("absent.xml", PROPERTY("b", "2"))));
    assert_false(config_has(config, "a"));
    assert_string_equal(get("b"), "2");
    write_file("broken.xml", "\n<configuration>");
    assert_failure(try_load(SITE(INCLUDE_OR("broken.xml", ""))), "broken.xml:2: ");
    assert_failure(try_load(SITE("<xi:include href='absent.xml'/>")),
                   "site.xml:2: include \"absent.xml\": absent.xml does not exist");
    assert_failure(try_load(SITE("<xi:include href='site.xml'/>")),
                   "site.xml:2: include \"site.xml\": includes form a loop");
}

static void nothing_external_is_fetched(UNUSED void **state)
{
    write_file("outside", "<!ENTITY e 'leaked'>");
    assert_failure(try_load("<!DOCTYPE c [<!ENTITY e SYSTEM 'outside'>]>" SITE(PROPERTY("a", "&e;"))),
                   "site.xml:1: the entity e is external");
    assert_failure(try_load("<!DOCTYPE c [<!ENTITY % p SYSTEM 'outside'>%p;]>" SITE(PROPERTY("a", "&e;"))),
                   "site.xml:1: the entity p is external");
    assert_failure(try_load("<!DOCTYPE c SYSTEM 'outside'>" SITE(PROPERTY("a", "&e;"))),
                   "site.xml:2: in a: ");
    assert_false(config_has(config, "a"));
    assert_failure(try_load(SITE(INCLUDE_OR("scheme://host/a.xml", ""))),
                   "site.xml:2: include \"scheme://host/a.xml\": only local files");
}

static void a_broken_file_is_located(UNUSED void **state)
{
    assert_failure(try_load(SITE(PROPERTY("a", "1") PROPERTY(" b ", "x & y"))), "site.xml:3: in b: ");
    assert_failure(try_load(SITE("<property><name>c</name>\n<value>1</property>")), "site.xml:3: in c: ");
    assert_failure(try_load(SITE(PROPERTY("d", "caf\xe9"))), "site.xml:2: in d: ");
    assert_failure(try_load("<c>\n<xi:include href='a'/></c>"), "site.xml:2: ");
    assert_failure(try_load(""), "site.xml:1: ");
    assert_int_equal(config_load_file(config, "absent.xml", &err), -ENOENT);
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_failure(config_load_file(config, "fifo", &err), "fifo: not a regular file");
    assert_failure(config_load_dir(config, "absent", &err), "configuration directory absent: ");
    assert_int_equal(config_load_dir(config, "site.xml", &err), -ENOTDIR);
}

static void whole_numbers_are_read_as_in_java(UNUSED void **state)
{
    static const struct {
        const char *text;
        int64_t value;
    } good[] = {{" 42\n", 42}, {"+7", 7}, {"010", 10}, {"0x1F", 31}, {"-0x10", -16}, {"", -999}};
    static const char *const bad[] = {"8g", "1.0", "1,024", "1 2", "0x", "101", "-101", "-"};
    int64_t value;
    for (size_t i = 0; i < ARRAY_LEN(good); i++) {
        set("n", good[i].text);
        assert_int_equal(config_int(config, "n", -999, -100, 100, &value, &err), 0);
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
        set("n", bad[i]);
        assert_failure(config_int(config, "n", 0, -100, 100, &value, &err), "--set: n is");
    }
    set("n", "9223372036854775808");
    assert_failure(config_int(config, "n", 0, 0, INT64_MAX, &value, &err), "--set: n is");
}

static void fractions_and_booleans_are_read_as_in_java(UNUSED void **state)
{
    static const char *const good[] = {"0.25", ".25f", "25e-2", "+0.25D"};
    static const char *const bad[] = {"0,25", "25%", "1.5", "nan", "-inf", "f"};
    double number;
    for (size_t i = 0; i < ARRAY_LEN(good); i++) {
        set("x", good[i]);
        assert_int_equal(config_double(config, "x", 0, 0, 1, &number, &err), 0);
        assert_true(number == 0.25);
    }
    for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
        set("x", bad[i]);
        assert_failure(config_double(config, "x", 0, 0, 1, &number, &err), "--set: x is");
    }
    bool flag;
    assert_int_equal(config_bool(config, "flag", true, &flag, &err), 0);
    assert_true(flag);
    set("flag", " False ");
    assert_int_equal(config_bool(config, "flag", true, &flag, &err), 0);
    assert_false(flag);
    set("flag", "yes");
    assert_failure(config_bool(config, "flag", true, &flag, &err),
                   "--set: flag is \"yes\": expected true or");
}

static void a_bad_value_is_located(UNUSED void **state)
{
    int64_t value;
    load(SITE("<property>\n<name>mb</name>\n<value>\n 8g\n</value></property>\n" PROPERTY("via", "${mb}")
                  PROPERTY("typo", "${bm}")));
    assert_failure(config_int(config, "mb", 0, 1, 9, &value, &err),
                   "site.xml:4: mb is \"8g\": expected a whole number from 1 to 9");
    assert_failure(config_int(config, "via", 0, 1, 9, &value, &err),
                   "site.xml:7: via is \"${mb}\", which expands to \"8g\": expected");
    assert_failure(config_int(config, "typo", 0, 1, 9, &value, &err),
                   "site.xml:8: typo is \"${bm}\": ${bm} is not defined");
    assert_failure(config_reject(config, "absent", &err, "need %d", 1), "absent is not set: need 1");

    char long_value[2 * sizeof(err.text)] = "";
    memset(long_value, 'x', sizeof(long_value) - 1);
    set("long", long_value);
    assert_int_equal(config_reject(config, "long", &err, "the reason"), -EINVAL);
    assert_non_null(strstr(err.text, "x...\": the reason"));
}

static void lists_split_at_commas_and_line_ends(UNUSED void **state)
{
    const char *const *items;
    set("dirs", "\n /a b ,,/c\n  /d,\n");
    assert_int_equal(config_list(config, "dirs", NULL, &items, &err), 0);
    assert_string_equal(items[0], "/a b");
    assert_string_equal(items[1], "/c");
    assert_string_equal(items[2], "/d");
    assert_null(items[3]);
    assert_int_equal(config_list(config, "absent", NULL, &items, &err), 0);
    assert_null(items[0]);
}

static void the_walk_shows_what_was_given_and_read(UNUSED void **state)
{
    load(SITE(PROPERTY("a", "old") FINAL("hadoop.tmp.dir", "/t") PROPERTY("idle", "1")
                  PROPERTY("a", " ${hadoop.tmp.dir} ")));
    assert_string_equal(get("a"), "/t");
    assert_false(config_has(config, "user.name"));

    static const struct config_item expected[] = {
        {"a", " ${hadoop.tmp.dir} ", "site.xml:5", .was_read = true},
        {"hadoop.tmp.dir", "/t", "site.xml:3", .is_final = true, .was_read = true},
        {"idle", "1", "site.xml:4", .was_read = false},
    };
    struct config_item item;
    size_t cursor = 0;
    for (size_t i = 0; i < ARRAY_LEN(expected); i++) {
        assert_true(config_next(config, &cursor, &item));
        assert_string_equal(item.key, expected[i].key);
        assert_string_equal(item.value, expected[i].value);
        assert_string_equal(item.origin, expected[i].origin);
        assert_int_equal(item.is_final, expected[i].is_final);
        assert_int_equal(item.was_read, expected[i].was_read);
    }
    assert_false(config_next(config, &cursor, &item));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(later_definitions_win_unless_the_earlier_is_final),
        TEST(an_empty_value_element_changes_nothing),
        TEST(loose_forms_are_read),
        TEST(encodings_and_line_ends_are_understood),
        TEST(a_deprecated_key_is_its_successor),
        TEST(variables_expand),
        TEST(environment_variables_have_shell_defaults),
        TEST(a_loop_of_variables_is_reported),
        TEST(includes_are_read_in_place),
        TEST(a_fallback_stands_in_only_for_a_missing_file),
        TEST(nothing_external_is_fetched),
        TEST(a_broken_file_is_located),
        TEST(whole_numbers_are_read_as_in_java),
        TEST(fractions_and_booleans_are_read_as_in_java),
        TEST(a_bad_value_is_located),
        TEST(lists_split_at_commas_and_line_ends),
        TEST(the_walk_shows_what_was_given_and_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
