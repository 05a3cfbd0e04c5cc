/* The sample of containers whose logs are aggregated. The expected ones are what stock 3.4.2 chooses. */
#include <setjmp.h>
#include <stdarg.h>

#include "nm/logs/upload/policy.h"

#include <cmocka.h>

static void the_sample_is_that_of_a_stock_node(void **state UNUSED)
{
    struct log_policy policy = {.kind = POLICY_SAMPLE};
    assert_true(policy_set_parameters(&policy, "SR:0.2,MIN:2"));
    char by_container[61] = "", by_app[61] = "";
    for (int n = 1; n <= 60; n++) {
        struct container_id nth = {{{1700000000000, 7}, 1}, n + (INT64_C(3) << 40)};
        struct container_id of_nth = {{{1700000000000, n}, 1}, 9};
        by_container[n - 1] = policy_wants(&policy, nth, false, 0) ? '1' : '0';
        by_app[n - 1] = policy_wants(&policy, of_nth, false, 0) ? '1' : '0';
    }
    assert_string_equal(by_container, "111001111100000000000000001111000000000000000001111000000000");
    assert_string_equal(by_app, "001000010001000100010000100010001000100000000100010001000000");
}

static void a_parameter_that_means_nothing_leaves_the_default(void **state UNUSED)
{
    struct log_policy policy = {.kind = POLICY_SAMPLE};
    assert_false(policy_set_parameters(&policy, "SR:2,MIN:5"));
    assert_true(policy.sample_rate == 0.2F && policy.sample_minimum == 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sample_is_that_of_a_stock_node),
        cmocka_unit_test(a_parameter_that_means_nothing_leaves_the_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
