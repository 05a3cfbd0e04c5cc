#include "perf/load/options.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static char dir[] = "/tmp/heddle-load-test-XXXXXX", site[64], line[512];
static struct options options;
static struct error err;

/* `flags` is split at spaces. With a NULL `rm_host` the configuration names no ResourceManager. */
static int parse(const char *rm_host, const char *flags)
{
    FILE *file = fopen(site, "we");
    assert_non_null(file);
    fprintf(file, "<configuration><property><name>%s</name><value>%s</value></property></configuration>",
            rm_host ? "yarn.resourcemanager.hostname" : "other", rm_host ? rm_host : "value");
    assert_int_equal(fclose(file), 0);

    snprintf(line, sizeof(line), "heddle-load --conf %s %s", dir, flags);
    char *argv[32] = {0}, *rest = line;
    int argc = 0;
    while (rest)
        argv[argc++] = strsep(&rest, " ");
    optind = 0;
    options_fini(&options);
    return options_parse(&options, argc, argv, &err);
}

static void expect_refusal(const char *rm_host, const char *flags, const char *reason)
{
    assert_true(parse(rm_host, flags) < 0);
    if (!strstr(err.text, reason))
        fail_msg("\"%s\" lacks \"%s\"", err.text, reason);
}

static void flags_and_phases_are_read(UNUSED void **state)
{
    assert_int_equal(
        parse("127.0.0.1",
              "--nodes 7 --queues a,b.c --phase name=x,ms=5,poll=1,heartbeat=short --phase asks=0"),
        0);
    assert_int_equal(options.nodes, 7);
    assert_int_equal(options.heartbeat_ms, 1000);
    assert_int_equal(options.queue_count, 2);
    assert_string_equal(options.queues[1], "b.c");
    assert_int_equal(options.phase_count, 2);
    assert_string_equal(options.phases[0].name, "x");
    assert_int_equal(options.phases[0].ms, 5);
    assert_int_equal(options.phases[0].poll_ms, 1);
    assert_true(options.phases[0].short_heartbeats);
    assert_int_equal(options.phases[1].asks_per_second, 0);
    assert_int_equal(options.phases[1].poll_ms, POLL_AS_SPARK);
    assert_false(options.phases[1].short_heartbeats);
}

/* Parsing opens no socket and looks nothing up. */
static void only_loopback_is_a_target_unless_allowed(UNUSED void **state)
{
    assert_int_equal(parse("127.3.2.1", "--phase ms=1"), 0);
    assert_int_equal(parse("localhost", "--phase ms=1"), 0);
    expect_refusal("192.0.2.1", "--phase ms=1", "--allow-remote");
    expect_refusal("127.0.0.1.invalid", "--phase ms=1", "--allow-remote");
    assert_int_equal(parse("192.0.2.1", "--phase ms=1 --allow-remote"), 0);
    expect_refusal(NULL, "--phase ms=1", "sets neither yarn.resourcemanager.address");
}

static void mistakes_are_named(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"--nodes 1", "--conf and --phase are needed"},
        {"--script s.json --nodes 1", "--nodes does not go with --script"},
        {"--nodes 0", "--nodes is \"0\""},
        {"--nodes 2k", "--nodes is \"2k\""},
        {"--nodes", "--nodes needs a value"},
        {"--colour", "--colour is not an option"},
        {"--phase ms=1 stray", "stray is not an option"},
        {"--phase 10", "--phase: \"10\" is not KEY=VALUE"},
        {"--phase speed=1", "\"speed\" is not one of"},
        {"--phase local=101", "local is \"101\""},
        {"--phase fill=16", "fill must be above the 16 before it"},
        {"--phase fill=33", "do not fit on a node"},
        {"--phase ms=1 --echo", "--echo needs asks=0"},
        {"--blocked host:1", "expected HOW:COUNT:QUEUE"},
        {"--blocked tired:1:a", "not one of host, limit and accepted"},
        {"--blocked limit:1:", "--blocked names no queue"},
        {"--phase poll=0", "poll"},
        {"--phase heartbeat=long", "expected stock or short"},
        {"--phase ms=1 --queues ,", "names no queue"},
        {"--phase ms=1 --containers-per-node 33", "do not fit on a node"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        expect_refusal("127.0.0.1", cases[i][0], cases[i][1]);
}

static int make_dir(UNUSED void **state)
{
    if (!mkdtemp(dir))
        return -errno;
    snprintf(site, sizeof(site), "%s/yarn-site.xml", dir);
    return 0;
}

static int remove_dir(UNUSED void **state)
{
    options_fini(&options);
    return unlink(site) < 0 ? -errno : rmdir(dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_and_phases_are_read),
        cmocka_unit_test(only_loopback_is_a_target_unless_allowed),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, make_dir, remove_dir);
}
