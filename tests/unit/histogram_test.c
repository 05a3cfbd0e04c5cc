#include "common/histogram.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "common/table.h"

static void empty_histogram_reads_as_zero(UNUSED void **state)
{
    struct histogram histogram = {0};
    assert_int_equal(histogram_quantile(&histogram, 0), 0);
    assert_int_equal(histogram_quantile(&histogram, 0.5), 0);
    assert_int_equal(histogram_quantile(&histogram, 1), 0);
}

static void small_values_are_exact_at_every_rank(UNUSED void **state)
{
    struct histogram histogram = {0};
    for (uint64_t value = 0; value < 50; value++) {
        histogram_add(&histogram, value);
        histogram_add(&histogram, value);
    }
    for (int rank = 1; rank <= 100; rank++)
        assert_int_equal(histogram_quantile(&histogram, rank / 100.0), (rank - 1) / 2);
}

static void expect_close_median(uint64_t value)
{
    struct histogram histogram = {0};
    histogram_add(&histogram, 0);
    histogram_add(&histogram, value);
    histogram_add(&histogram, UINT64_MAX);
    uint64_t median = histogram_quantile(&histogram, 0.5);
    assert_true(MAX(median, value) - MIN(median, value) <= value / 64);
}

static void every_magnitude_is_within_the_promised_error(UNUSED void **state)
{
    for (unsigned bit = 0; bit < 64; bit++) {
        uint64_t power = UINT64_C(1) << bit;
        expect_close_median(power);
        expect_close_median(power + (power - 1));
        for (uint64_t i = 0; i < 20; i++)
            expect_close_median(power + hash_more(bit, i) % power);
    }
}

static void quantiles_stay_between_the_exact_ends(UNUSED void **state)
{
    struct histogram histogram = {0};
    for (uint64_t value = 1000001; value <= 1000010; value++)
        histogram_add(&histogram, value);
    assert_int_equal(histogram_quantile(&histogram, 0), 1000001);
    assert_in_range(histogram_quantile(&histogram, 0.5), 1000001, 1000010);
    assert_int_equal(histogram_quantile(&histogram, 1), 1000010);
}

static void merging_equals_adding_to_one(UNUSED void **state)
{
    struct histogram whole = {0}, parts[3] = {0}, sum = {0};
    for (uint64_t i = 0; i < 1000; i++) {
        uint64_t value = 7 + (hash_u64(i) >> (1 + i % 60));
        histogram_add(&whole, value);
        histogram_add(&parts[i % 2], value);
    }
    /* The last part is empty, and must not pull the minimum to zero. */
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        histogram_merge(&sum, &parts[i]);
    assert_int_equal(sum.count, 1000);
    assert_int_equal(sum.min, 7);
    assert_memory_equal(&sum, &whole, sizeof(whole));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(empty_histogram_reads_as_zero),
        cmocka_unit_test(small_values_are_exact_at_every_rank),
        cmocka_unit_test(every_magnitude_is_within_the_promised_error),
        cmocka_unit_test(quantiles_stay_between_the_exact_ends),
        cmocka_unit_test(merging_equals_adding_to_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
