#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/io_rig.h"

struct alarm {
    struct loop_timer timer;
    int64_t fired_ns;
    int place;
};

static int fired_count;

static void on_alarm(struct loop_timer *timer)
{
    struct alarm *alarm = CONTAINER_OF(timer, struct alarm, timer);
    alarm->fired_ns = clock_monotonic_ns();
    alarm->place = ++fired_count;
}

static void timers_fire_in_order_and_never_early(void **state UNUSED)
{
    struct alarm alarms[4] = {0};
    int64_t start_ns = clock_monotonic_ns();
    fired_count = 0;
    for (int i = 0; i < 4; i++) {
        alarms[i].timer.on_due = on_alarm;
        loop_timer_start_at_ns(rig.loop, &alarms[i].timer, start_ns + (i + 1) * 2000000);
    }
    loop_timer_cancel(rig.loop, &alarms[1].timer);
    loop_timer_start(rig.loop, &alarms[0].timer, 20);
    while (fired_count < 3)
        loop_turn(rig.loop, -1);
    assert_memory_equal(((int[]){alarms[0].place, alarms[1].place, alarms[2].place, alarms[3].place}),
                        ((int[]){3, 0, 1, 2}), 4 * sizeof(int));
    assert_true(alarms[2].fired_ns >= start_ns + 6000000);
    assert_true(alarms[0].fired_ns >= start_ns + 20000000);
}

static void restart_in_the_past(struct loop_timer *timer)
{
    fired_count++;
    loop_timer_start_at_ns(rig.loop, timer, 0);
}

static void defer_again(struct loop_task *task)
{
    loop_defer(rig.loop, task);
}

static void work_that_renews_itself_cannot_hold_a_turn(void **state UNUSED)
{
    struct loop_timer timer = {.on_due = restart_in_the_past};
    struct loop_task task = {.run = defer_again};
    fired_count = 0;
    loop_timer_start(rig.loop, &timer, 0);
    loop_defer(rig.loop, &task);
    loop_turn(rig.loop, -1);
    assert_int_equal(fired_count, 1);
    loop_timer_cancel(rig.loop, &timer);
    loop_task_cancel(&task);
}

static void count_and_stop(struct loop_task *task UNUSED)
{
    fired_count++;
    loop_stop(rig.loop);
}

static void a_task_runs_once_and_a_stopped_loop_runs_again(void **state UNUSED)
{
    struct loop_task task = {.run = count_and_stop}, cancelled = {.run = count_and_stop};
    fired_count = 0;
    for (int round = 1; round <= 2; round++) {
        loop_defer(rig.loop, &task);
        loop_defer(rig.loop, &cancelled);
        loop_defer(rig.loop, &task);
        loop_task_cancel(&cancelled);
        loop_run(rig.loop);
        assert_int_equal(fired_count, round);
    }
}

static void count_readable(struct loop_watch *watch UNUSED)
{
    fired_count++;
}

static void a_watch_repeats_until_the_descriptor_is_read(void **state UNUSED)
{
    struct loop_watch watch = {.on_readable = count_readable};
    int ends[2];
    char byte;
    assert_return_code(pipe2(ends, O_CLOEXEC), errno);
    assert_int_equal(loop_watch_start(rig.loop, &watch, -1), -EBADF);
    assert_int_equal(loop_watch_start(rig.loop, &watch, ends[0]), 0);
    fired_count = 0;
    rig_settle();
    assert_int_equal(fired_count, 0);

    assert_int_equal(write(ends[1], "x", 1), 1);
    TURN_UNTIL(fired_count >= 3);
    assert_int_equal(read(ends[0], &byte, 1), 1);
    rig_settle();
    fired_count = 0;
    rig_settle();
    assert_int_equal(fired_count, 0);

    close(ends[1]);
    TURN_UNTIL(fired_count > 0);
    loop_watch_cancel(rig.loop, &watch);
    close(ends[0]);
}

static void a_cancelled_watch_lets_go_of_its_file_at_once(void **state UNUSED)
{
    struct loop_watch watch = {.on_readable = count_readable};
    int ends[2];
    assert_true(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    assert_return_code(pipe2(ends, O_CLOEXEC), errno);
    assert_int_equal(loop_watch_start(rig.loop, &watch, ends[0]), 0);
    fired_count = 0;
    rig_settle();
    loop_watch_cancel(rig.loop, &watch);
    close(ends[0]);
    assert_int_equal(write(ends[1], "x", 1), -1);
    close(ends[1]);
    rig_settle();
    assert_int_equal(fired_count, 0);
}

static void the_backend_is_read_from_the_configuration(void **state UNUSED)
{
    struct config *config = config_new();
    enum loop_backend backend = LOOP_EPOLL;
    struct error err;
    assert_int_equal(loop_backend_from_config(config, &backend, &err), 0);
    assert_int_equal(backend, LOOP_AUTO);
    config_set(config, "heddle.io.backend", loop_backend_name(rig.loop), "--set", &err);
    assert_int_equal(loop_backend_from_config(config, &backend, &err), 0);
    assert_int_equal(backend, rig.backend);
    config_set(config, "heddle.io.backend", "kqueue", "--set", &err);
    assert_int_equal(loop_backend_from_config(config, &backend, &err), -EINVAL);
    assert_contains(err.text, "heddle.io.backend");
    config_free(config);
}

static void auto_prefers_io_uring(void **state UNUSED)
{
    struct loop *loop;
    assert_int_equal(loop_new(LOOP_AUTO, &loop, NULL), 0);
    assert_string_equal(loop_backend_name(loop), rig_has_io_uring() ? "io_uring" : "epoll");
    assert_int_equal(loop_fallback_reason(loop) == NULL, rig_has_io_uring());
    loop_free(loop);
}

static bool forbid(unsigned system_call)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {ARRAY_LEN(filter), filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* Returns the step that failed, or zero. A sandbox that predates io_uring also lacks epoll_pwait2. */
static int run_without(unsigned system_call)
{
    struct loop *loop;
    struct alarm alarm = {.timer.on_due = on_alarm};
    if (!forbid(system_call) || !forbid(SYS_epoll_pwait2))
        return 1;
    if (loop_new(LOOP_IO_URING, &loop, NULL) == 0)
        return 2;
    if (loop_new(LOOP_AUTO, &loop, NULL) < 0 || strcmp(loop_backend_name(loop), "epoll") != 0)
        return 3;
    if (!loop_fallback_reason(loop) || !strstr(loop_fallback_reason(loop), "io_uring"))
        return 4;
    loop_timer_start(loop, &alarm.timer, 2);
    loop_turn(loop, -1);
    return alarm.place > 0 ? 0 : 5;
}

static void auto_falls_back_when_any_part_of_io_uring_is_forbidden(void **state UNUSED)
{
    static const unsigned calls[] = {SYS_io_uring_setup, SYS_io_uring_register, SYS_io_uring_enter};
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(run_without(calls[i]));
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(timers_fire_in_order_and_never_early),
        RIG_TEST(work_that_renews_itself_cannot_hold_a_turn),
        RIG_TEST(a_task_runs_once_and_a_stopped_loop_runs_again),
        RIG_TEST(a_watch_repeats_until_the_descriptor_is_read),
        RIG_TEST(a_cancelled_watch_lets_go_of_its_file_at_once),
        RIG_TEST(the_backend_is_read_from_the_configuration),
        RIG_TEST(auto_prefers_io_uring),
        RIG_TEST(auto_falls_back_when_any_part_of_io_uring_is_forbidden),
    };
    return rig_run(tests, ARRAY_LEN(tests));
}
