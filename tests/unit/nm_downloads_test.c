/* Which downloads run, and where their copies lie. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "nm/localize/queue.h"
#include "nm/localize/shelves.h"

#define MB (UINT64_C(1) << 20)

/* Tickets are called a to z. */
static struct download_queue queue;
static struct ticket tickets[26];

static int clear(UNUSED void **state)
{
    for (size_t i = 0; i < ARRAY_LEN(tickets); i++)
        queue_remove(&queue, &tickets[i]);
    return list_empty(&queue.shares) && queue.running_count + queue.held_count == 0 ? 0 : -1;
}

static void add(const char *names, int app, uint64_t bytes)
{
    for (; *names; names++) {
        tickets[*names - 'a'] = (struct ticket){.app.number = app, .left_bytes = bytes};
        assert_int_equal(queue_add(&queue, &tickets[*names - 'a']), 0);
    }
}

/* What runs from now on: "ab" for a and b, "c/a" for c in the slot of a. */
static const char *changes(void)
{
    static char text[128];
    char *at = text;
    for (struct ticket *next, *held; (next = queue_next(&queue, &held));) {
        *at++ = (char)('a' + (next - tickets));
        if (held)
            at += sprintf(at, "/%c", (char)('a' + (held - tickets)));
    }
    *at = '\0';
    return text;
}

static const char *after_end_of(char name)
{
    queue_remove(&queue, &tickets[name - 'a']);
    return changes();
}

static const char *after_progress_for(int64_t ms)
{
    queue_elapse(&queue, ms);
    for (size_t i = 0; i < ARRAY_LEN(tickets); i++)
        tickets[i].idle_ms = 0;
    return changes();
}

static void applications_take_turns_each_with_its_smallest_file(UNUSED void **state)
{
    queue.slots = 2;
    add("abc", 1, 3000);
    add("d", 1, 2000);
    add("xy", 2, 9000);
    add("z", 3, 9000);
    assert_string_equal(changes(), "dx");
    assert_string_equal(after_end_of('d'), "z");
    assert_string_equal(after_end_of('z'), "a");
    assert_string_equal(after_end_of('a'), "b");
    assert_string_equal(after_end_of('x'), "y");
}

static void a_small_file_passes_though_every_slot_holds_a_large_one(UNUSED void **state)
{
    queue.slots = 2;
    for (int app = 0; app < 10; app++)
        add((char[]){(char)('a' + app), '\0'}, app, (500 + (uint64_t)app) * MB);
    assert_string_equal(changes(), "ab");
    add("x", 20, 10 * MB);
    assert_string_equal(changes(), "x/b");
    assert_string_equal(after_end_of('x'), "b");
    assert_string_equal(after_progress_for(60000), "");
    assert_string_equal(after_end_of('a'), "c");
}

static void a_stream_of_small_files_does_not_starve_a_large_one(UNUSED void **state)
{
    queue.slots = 1;
    add("a", 1, 500 * MB);
    assert_string_equal(changes(), "a");
    add("xy", 2, MB);
    assert_string_equal(changes(), "x/a");
    assert_string_equal(after_progress_for(5000), "");
    assert_string_equal(after_end_of('x'), "a");
    assert_string_equal(after_progress_for(2000), "y/a");
}

static void one_application_cannot_keep_all_the_slots(UNUSED void **state)
{
    queue.slots = 4;
    add("abcde", 1, 500 * MB);
    assert_string_equal(changes(), "abcd");
    add("xyz", 2, 500 * MB);
    assert_string_equal(changes(), "");
    assert_string_equal(after_progress_for(3000), "x/ay/b");
}

static void a_download_that_does_not_move_gives_way_to_another_application(UNUSED void **state)
{
    queue.slots = 1;
    add("ab", 1, 100);
    assert_string_equal(changes(), "a");
    queue_elapse(&queue, 3000);
    assert_string_equal(changes(), "");
    add("xy", 2, 100);
    assert_string_equal(changes(), "x/a");
    assert_string_equal(after_end_of('x'), "ay/a");
}

static void files_of_unknown_size_leave_room_for_small_ones(UNUSED void **state)
{
    queue.slots = 1;
    add("a", 1, 500 * MB);
    assert_string_equal(changes(), "a");
    add("b", 2, 0);
    add("c", 3, 0);
    assert_string_equal(after_progress_for(3000), "b/a");
    tickets[1].left_bytes = 500 * MB;
    assert_string_equal(after_progress_for(3000), "");
    add("x", 4, 1000);
    assert_string_equal(changes(), "x/b");
}

static void full_folders_branch_as_yarns_do(UNUSED void **state)
{
    static struct spot spots[2 * 75];
    struct shelves shelves = {.capacity = 2};
    const char *expected[75] = {[0] = "/c", "/c/0", [36] = "/c/z", "/c/0/0", "/c/0/1", [73] = "/c/1/0"};
    char path[PATH_MAX];
    for (size_t i = 0; i < ARRAY_LEN(spots); i++) {
        assert_int_equal(spot_take(&shelves, "/c", &spots[i], path), 0);
        if (expected[i / 2])
            assert_string_equal(path, expected[i / 2]);
    }
    spot_release(&shelves, &spots[3]);
    assert_int_equal(spot_take(&shelves, "/c", &spots[3], path), 0);
    assert_string_equal(path, "/c/0");
    for (size_t i = 0; i < ARRAY_LEN(spots); i++)
        spot_release(&shelves, &spots[i]);
    assert_int_equal(shelves.racks.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(applications_take_turns_each_with_its_smallest_file, clear),
        cmocka_unit_test_teardown(a_small_file_passes_though_every_slot_holds_a_large_one, clear),
        cmocka_unit_test_teardown(a_stream_of_small_files_does_not_starve_a_large_one, clear),
        cmocka_unit_test_teardown(one_application_cannot_keep_all_the_slots, clear),
        cmocka_unit_test_teardown(a_download_that_does_not_move_gives_way_to_another_application, clear),
        cmocka_unit_test_teardown(files_of_unknown_size_leave_room_for_small_ones, clear),
        cmocka_unit_test(full_folders_branch_as_yarns_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
