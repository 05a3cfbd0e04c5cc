/* Ids, resources, endpoints, errors and log lines. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include <errno.h>
#include <sys/mman.h>

#include "common/endpoint.h"
#include "common/ids.h"
#include "common/log.h"
#include "common/resource_config.h"

static void ids_are_printed_and_parsed_as_yarn_does(void **state UNUSED)
{
    struct container_id id;
    assert_int_equal(container_id_parse("container_e03_17_0012_02_000005", &id), 0);
    assert_int_equal(id.number, (INT64_C(3) << 40) + 5);
    assert_string_equal(container_id_text(id).text, "container_e03_17_0012_02_000005");
    assert_string_equal(attempt_id_text(id.attempt).text, "appattempt_17_0012_000002");
    assert_int_equal(app_id_parse("application_17_12345", &id.attempt.app), 0);
    assert_string_equal(app_id_text(id.attempt.app).text, "application_17_12345");
    const char *const bad[] = {"",
                               "application_1",
                               "application_1_",
                               "application_1_2x",
                               "application_-1_2",
                               "application_1_2147483648",
                               "application_9223372036854775808_1"};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_int_equal(app_id_parse(bad[i], &id.attempt.app), -EINVAL);
    assert_int_equal(container_id_parse("container_1_1_1_1099511627776", &id), -EINVAL);
}

static void units_convert_downwards_and_never_overflow(void **state UNUSED)
{
    int64_t amount;
    assert_int_equal(resource_convert(1, "G", "Mi", &amount), 0);
    assert_int_equal(amount, 953);
    assert_int_equal(resource_convert(1, "GB", "Mi", &amount), -EINVAL);
    assert_int_equal(resource_convert(INT64_MAX, "Pi", "p", &amount), -ERANGE);
}

static void resource_types_and_amounts_come_from_the_configuration(void **state UNUSED)
{
    struct config *config = config_new();
    struct resource_types types;
    struct resource size = resource_of(1024, 2);
    struct error err;
    config_set(config, "yarn.resource-types", "gpu, disk", "here", NULL);
    config_set(config, "yarn.resource-types.disk.units", "Mi", "here", NULL);
    config_set(config, "amount", "2Gi", "here", NULL);
    assert_int_equal(resource_types_from_config(config, &types, &err), 0);
    assert_int_equal(resource_amount_from_config(config, "amount", &types.type[3], &size.amount[3], &err), 0);
    assert_string_equal(resource_text(&types, &size).text, "<memory:1024, vCores:2, disk:2048Mi>");
    config_set(config, "amount", "-1", "here", NULL);
    assert_int_equal(resource_amount_from_config(config, "amount", &types.type[3], size.amount, &err),
                     -EINVAL);
    const char *const bad[] = {"memory", "vcores", "a,a", "a,b,c,d,e,f,g"};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
        config_set(config, "yarn.resource-types", bad[i], "here", NULL);
        assert_int_equal(resource_types_from_config(config, &types, &err), -EINVAL);
        assert_non_null(strstr(err.text, "here: yarn.resource-types"));
    }
    config_free(config);
}

static void endpoints_are_parsed_strictly_and_default_to_loopback(void **state UNUSED)
{
    struct endpoint at;
    const char *const good[][2] = {{"a", "a:7"}, {"a:65535", "a:65535"}, {"[::1]:0", "[::1]:0"}};
    for (size_t i = 0; i < ARRAY_LEN(good); i++) {
        assert_int_equal(endpoint_parse(good[i][0], 7, &at), 0);
        assert_string_equal(endpoint_text(&at).text, good[i][1]);
    }
    const char *const bad[] = {"", ":1", "a:", "a:65536", "a:-1", "a:1x", "[::1", "a b", "http://a"};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_int_equal(endpoint_parse(bad[i], 7, &at), -EINVAL);
    struct config *config = config_new();
    assert_int_equal(endpoint_of_rm(config, RM_SERVICE_TRACKER, &at, NULL), 0);
    assert_string_equal(endpoint_text(&at).text, "127.0.0.1:8031");
    config_free(config);
}

static void errors_gather_context_and_stay_within_their_size(void **state UNUSED)
{
    struct error err;
    assert_int_equal(error_sys(&err, -ENOENT, "opening %s", "x"), -ENOENT);
    error_prefix(&err, "task %d", 1);
    assert_string_equal(err.text, "task 1: opening x: No such file or directory");
    error_prefix(&err, "%2000s", "");
    assert_int_equal(strlen(err.text), sizeof(err.text) - 1);
    assert_int_equal(err.code, -ENOENT);
}

static void a_message_cannot_forge_a_log_line(void **state UNUSED)
{
    AUTO_CLOSE int file = memfd_create("log", 0), saved = dup(STDERR_FILENO);
    dup2(file, STDERR_FILENO);
    log_debug("hidden");
    log_warn("a%sb", "\n\033");
    dup2(saved, STDERR_FILENO);
    char text[200] = "";
    assert_true(pread(file, text, sizeof(text) - 1, 0) > 0);
    assert_string_equal(text + strlen("2000-01-01T00:00:00.000"), "Z WARN  a\\x0a\\x1bb\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_printed_and_parsed_as_yarn_does),
        cmocka_unit_test(units_convert_downwards_and_never_overflow),
        cmocka_unit_test(resource_types_and_amounts_come_from_the_configuration),
        cmocka_unit_test(endpoints_are_parsed_strictly_and_default_to_loopback),
        cmocka_unit_test(errors_gather_context_and_stay_within_their_size),
        cmocka_unit_test(a_message_cannot_forge_a_log_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
