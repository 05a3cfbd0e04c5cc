#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "tools/master/tasks.h"
#include "tools/run/files.h"
#include "tools/run/output.h"

static const struct endpoint node = {"node", 1};

static struct container_id container(int64_t number)
{
    return (struct container_id){{{1700000000000, 1}, 1}, number};
}

/* Runs the next waiting task to that end, checks which it was, and returns what became of it. */
static enum event_kind run_next(struct tasks *tasks, uint32_t index, int32_t exit_status)
{
    static int64_t number;
    struct task *task = tasks_assign(tasks, container(++number), &node);
    assert_ptr_equal(tasks_find(tasks, container(number)), task);
    assert_int_equal(task->index, index);
    enum event_kind outcome = tasks_end(tasks, task, exit_status);
    assert_null(tasks_find(tasks, container(number)));
    return outcome;
}

static void only_a_tasks_own_failures_use_up_its_retries(UNUSED void **state)
{
    struct tasks tasks;
    tasks_init(&tasks, 2, 1, (ProtobufCBinaryData){0});
    assert_int_equal(run_next(&tasks, 0, CONTAINER_EXIT_ABORTED), EVENT_LOST);
    assert_int_equal(run_next(&tasks, 0, 1), EVENT_RETRIED);
    assert_int_equal(run_next(&tasks, 0, CONTAINER_EXIT_DISKS_FAILED), EVENT_LOST);
    assert_int_equal(run_next(&tasks, 0, CONTAINER_EXIT_MEMORY), EVENT_FAILED);
    assert_false(tasks_are_over(&tasks));
    assert_int_equal(run_next(&tasks, 1, 0), EVENT_SUCCEEDED);
    assert_true(tasks_are_over(&tasks));
    assert_int_equal(tasks.failed, 1);
    tasks_fini(&tasks);
}

static void losses_are_bounded_but_preemption_is_not(UNUSED void **state)
{
    struct tasks tasks;
    tasks_init(&tasks, 1, 0, (ProtobufCBinaryData){0});
    for (int i = 1; i < TASK_LOSSES_MAX; i++) {
        assert_int_equal(run_next(&tasks, 0, CONTAINER_EXIT_ABORTED), EVENT_LOST);
        assert_int_equal(run_next(&tasks, 0, CONTAINER_EXIT_PREEMPTED), EVENT_LOST);
    }
    assert_int_equal(run_next(&tasks, 0, CONTAINER_EXIT_ABORTED), EVENT_FAILED);
    tasks_fini(&tasks);
}

static void finished_tasks_are_left_out(UNUSED void **state)
{
    struct tasks tasks;
    tasks_init(&tasks, 11, 0, (ProtobufCBinaryData){2, (uint8_t[]){0xfb, 0x05}});
    assert_int_equal(tasks.waiting, 2);
    run_next(&tasks, 2, 0);
    run_next(&tasks, 9, 0);
    assert_true(tasks_are_over(&tasks));
    tasks_fini(&tasks);
}

static void an_event_survives_its_line(UNUSED void **state)
{
    AUTO_BUF struct buf line = {0};
    AUTO_ARENA struct arena arena = {0};
    struct event sent = {EVENT_RETRIED, 7, container(9), {"::1", 45}, -104, "two\nlines \"\xff"}, read;
    event_format(&line, &sent);
    assert_ptr_equal(memchr(line.data, '\n', line.len), line.data + line.len - 1);
    assert_int_equal(event_parse(buf_text(&line), line.len, &arena, &read), 0);
    assert_int_equal(read.kind, EVENT_RETRIED);
    assert_int_equal(read.task, 7);
    assert_int_equal(read.exit_status, -104);
    assert_true(container_id_equal(read.container, sent.container));
    assert_string_equal(read.node.host, "::1");
    assert_string_equal(read.diagnostics, "two\nlines \"�");

    assert_int_equal(event_parse(buf_text(&line), line.len - 2, &arena, &read), -EINVAL);
    assert_int_equal(event_parse("{\"event\":\"new\"}", 15, &arena, &read), -ENOENT);
    assert_int_equal(event_parse("{\"event\":\"lost\"}", 16, &arena, &read), -EINVAL);
}

static void say(struct output *output, struct writer *writer, const char *text)
{
    output_write(output, output->out, writer, (const uint8_t *)text, strlen(text));
}

static void assert_holds(int fd, const char *expected)
{
    char text[256] = "";
    assert_true(pread(fd, text, sizeof(text) - 1, 0) >= 0);
    assert_string_equal(text, expected);
}

static void lines_of_several_tasks_never_mix(UNUSED void **state)
{
    AUTO_CLOSE int fd = memfd_create("out", 0);
    struct output output;
    struct writer a = {0}, b = {0};
    output_init(&output, fd, fd, false);
    say(&output, &a, "a1 be");
    say(&output, &b, "b1\nb2 ");
    say(&output, &a, "gins\na2 has no end");
    assert_holds(fd, "b1\na1 begins\n");
    output_close(&output, output.out, &a);
    output_notice(&output, "news\x1b\nmore");
    output_close(&output, output.out, &b);
    assert_holds(fd, "b1\na1 begins\na2 has no end\nheddle: news\\x1b\n    more\nb2 ");
}

static void a_single_task_is_not_held_back(UNUSED void **state)
{
    AUTO_CLOSE int out = memfd_create("out", 0), err = memfd_create("err", 0);
    struct output output;
    struct writer first = {0}, retry = {0};
    output_init(&output, out, err, true);
    say(&output, &first, "50%\r");
    assert_holds(out, "50%\r");
    output_notice(&output, "again");
    say(&output, &retry, "100%");
    assert_holds(out, "50%\r100%");
}

static void an_endless_line_takes_bounded_memory(UNUSED void **state)
{
    static const uint8_t piece[1 << 20];
    AUTO_CLOSE int fd = memfd_create("out", 0);
    struct output output;
    struct writer writer = {0};
    output_init(&output, fd, fd, false);
    for (int i = 0; i < 20; i++) {
        output_write(&output, output.out, &writer, piece, sizeof(piece));
        assert_true(writer.partial.len <= OUTPUT_LINE_MAX);
    }
    output_close(&output, output.out, &writer);
    assert_int_equal(lseek(fd, 0, SEEK_END), 20 * sizeof(piece));
}

static void urls_are_taken_apart(UNUSED void **state)
{
    AUTO_ARENA struct arena arena = {0};
    Pb__StringLocalResourceMap *file;
    struct error err;
    Pb__LocalResourceType type = PB__LOCAL_RESOURCE_TYPE__FILE;
    assert_int_equal(file_parse("hdfs://me@name:8020/a%20b/c%.zip", type, &arena, &file, &err), 0);
    const Pb__URL *url = file->value->resource;
    assert_string_equal(file->key, "c%.zip");
    assert_string_equal(url->scheme, "hdfs");
    assert_string_equal(url->userinfo, "me");
    assert_string_equal(url->host, "name");
    assert_int_equal(url->port, 8020);
    assert_string_equal(url->file, "/a b/c%.zip");

    assert_int_equal(file_parse("file:/bin/sh#tools/shell", type, &arena, &file, &err), 0);
    assert_string_equal(file->key, "tools/shell");
    assert_null(file->value->resource->host);
    assert_true(file->value->size > 0);

    static const char *const bad[] = {"/bin/sh#",          "/bin/sh#..",    "/bin/sh#/etc/x",
                                      "/bin/sh#a/../../b", "file://bin/sh", "."};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_int_equal(file_parse(bad[i], type, &arena, &file, &err), BAD_USAGE);
    assert_int_equal(file_parse("/no/such/file", type, &arena, &file, &err), -ENOENT);
    assert_int_equal(file_parse("/dev/null", type, &arena, &file, &err), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_tasks_own_failures_use_up_its_retries),
        cmocka_unit_test(losses_are_bounded_but_preemption_is_not),
        cmocka_unit_test(finished_tasks_are_left_out),
        cmocka_unit_test(an_event_survives_its_line),
        cmocka_unit_test(lines_of_several_tasks_never_mix),
        cmocka_unit_test(a_single_task_is_not_held_back),
        cmocka_unit_test(an_endless_line_takes_bounded_memory),
        cmocka_unit_test(urls_are_taken_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
