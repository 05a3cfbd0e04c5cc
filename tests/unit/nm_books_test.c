/* Smoothing, the memory of spent containers, keys, and the removal of trees. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "nm/containers/barred.h"
#include "nm/containers/smoothing.h"
#include "nm/disk/files.h"
#include "nm/service/keys.h"

#define SECOND_NS INT64_C(1000000000)

static void usage_rises_at_once_and_halves_in_ten_seconds(UNUSED void **state)
{
    struct smoothed_usage smoothed = {0};
    struct sample sample = {.at_ns = SECOND_NS, .cpu_ns = 2 * SECOND_NS, .unreclaimable_bytes = 1000000};
    usage_add_sample(&smoothed, &sample);
    assert_int_equal(smoothed.usage.cpu_millicores, 2000);
    assert_int_equal(smoothed.usage.working_set_bytes, 1000000);
    sample.unreclaimable_bytes = 0;
    for (int i = 0; i < 10; i++) {
        sample.at_ns += SECOND_NS;
        usage_add_sample(&smoothed, &sample);
    }
    assert_in_range(smoothed.usage.cpu_millicores, 990, 1000);
    assert_in_range(smoothed.usage.working_set_bytes, 499990, 500000);
    for (int i = 0; i < 300; i++) {
        sample.at_ns += SECOND_NS;
        usage_add_sample(&smoothed, &sample);
    }
    assert_int_equal(smoothed.usage.cpu_millicores + smoothed.usage.working_set_bytes, 0);
}

static void a_tick_in_a_short_interval_is_no_spike_and_is_not_lost(UNUSED void **state)
{
    struct smoothed_usage smoothed = {0};
    usage_add_sample(&smoothed, &(struct sample){.at_ns = 1000, .cpu_ns = 4000000});
    assert_int_equal(smoothed.usage.cpu_millicores, 0);
    assert_int_equal(smoothed.usage.cpu_ns, 4000000);
    usage_add_sample(&smoothed, &(struct sample){.at_ns = SECOND_NS, .cpu_ns = 4000000});
    assert_int_equal(smoothed.usage.cpu_millicores, 4);
}

static struct container_id numbered(int64_t number)
{
    return (struct container_id){{{1, 1}, 1}, number};
}

static void a_bar_lasts_as_long_as_its_token_and_is_then_dropped(UNUSED void **state)
{
    struct barred barred = {0};
    for (int64_t i = 1; i <= 100; i++)
        assert_int_equal(barred_put(&barred, (struct bar){numbered(i), .until_ms = i * 10000}, 0), 0);
    assert_int_equal(barred_put(&barred, (struct bar){numbered(100), .until_ms = 5000000}, 500000), 0);
    assert_int_equal(barred.bars.count, 51);
    assert_null(barred_find(&barred, numbered(49)));
    assert_non_null(barred_find(&barred, numbered(50)));
    assert_int_equal(barred_find(&barred, numbered(100))->until_ms, 5000000);
    barred_fini(&barred);
}

static void a_key_that_comes_twice_does_not_displace_the_previous_one(UNUSED void **state)
{
    struct rolling_key key = {0};
    assert_null(rolling_key_find(&key, 0));
    const int32_t ids[] = {1, 2, 3, 3};
    for (size_t i = 0; i < ARRAY_LEN(ids); i++)
        assert_int_equal(
            rolling_key_update(&key, &(Pb__MasterKey){.key_id = ids[i], .bytes = {1, (uint8_t *)"k"}}), 0);
    assert_true(rolling_key_update(&key, &(Pb__MasterKey){.key_id = 4}) < 0);
    assert_null(rolling_key_find(&key, 1));
    assert_non_null(rolling_key_find(&key, 2));
    assert_non_null(rolling_key_find(&key, 3));
}

static void a_tree_deeper_than_any_path_is_removed_without_following_links(UNUSED void **state)
{
    char root[] = "/tmp/heddle-tree-XXXXXX", kept[PATH_MAX], doomed[PATH_MAX];
    assert_non_null(mkdtemp(root));
    path_format(kept, "%s/kept/inner", root);
    path_format(doomed, "%s/doomed", root);
    assert_int_equal(folder_make(kept, 0700, NULL), 0);
    assert_int_equal(folder_make(doomed, 0700, NULL), 0);
    int fd = folder_open(AT_FDCWD, doomed);
    for (int depth = 0; depth < 1000; depth++) {
        assert_int_equal(symlinkat(root, fd, "link"), 0);
        assert_int_equal(mkdirat(fd, "deeper", 0700), 0);
        int inner = folder_open(fd, "deeper");
        assert_int_equal(fchmod(fd, 0), 0);
        close(fd);
        fd = inner;
    }
    close(fd);
    assert_int_equal(tree_remove(doomed, NULL), 0);
    assert_int_equal(access(doomed, F_OK), -1);
    assert_int_equal(access(kept, F_OK), 0);
    assert_int_equal(tree_remove(doomed, NULL), 0);
    assert_int_equal(tree_remove(root, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usage_rises_at_once_and_halves_in_ten_seconds),
        cmocka_unit_test(a_tick_in_a_short_interval_is_no_spike_and_is_not_lost),
        cmocka_unit_test(a_bar_lasts_as_long_as_its_token_and_is_then_dropped),
        cmocka_unit_test(a_key_that_comes_twice_does_not_displace_the_previous_one),
        cmocka_unit_test(a_tree_deeper_than_any_path_is_removed_without_following_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
