/* What the privileged side accepts, and how it reads the kernel's files. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "nm/cgroup/hierarchy.h"
#include "nm/launcher/launcher.h"
#include "nm/launcher/processes.h"
#include "nm/launcher/protocol.h"

static int check(struct launcher_request request, int job_fd)
{
    return launcher_request_check(&request, sizeof(request), job_fd, NULL);
}

static void requests_that_the_daemon_would_never_send_are_refused(UNUSED void **state)
{
    AUTO_CLOSE int job = memfd_create("job", 0), device = open("/dev/null", O_RDONLY);
    struct launcher_request good = {.kind = REQUEST_CONTAINER, .memory_mb = 1, .user = "ann"}, bad = good;
    assert_int_equal(check(good, job), 0);
    assert_int_equal(check(good, -1), -EINVAL);
    assert_int_equal(check(good, device), -EINVAL);
    assert_int_equal(launcher_request_check(&good, sizeof(good) + 1, job, NULL), -EINVAL);
    bad.memory_mb = INT64_MAX;
    assert_int_equal(check(bad, job), -EINVAL);
    bad = good;
    bad.container.number = -1;
    assert_int_equal(check(bad, job), -EINVAL);
    static const char *const users[] = {"", "..", "a/b"};
    for (size_t i = 0; i < ARRAY_LEN(users); i++) {
        bad = good;
        request_set_user(&bad, users[i]);
        assert_int_equal(check(bad, job), -EINVAL);
    }
    memset(bad.user, 'a', sizeof(bad.user));
    assert_int_equal(check(bad, job), -EINVAL);
    assert_int_equal(check((struct launcher_request){.kind = 99}, -1), -EINVAL);
    assert_int_equal(check((struct launcher_request){.kind = REQUEST_STOP}, job), -EINVAL);
    assert_int_equal(check((struct launcher_request){REQUEST_SIGNAL, .signal_number = SIGQUIT}, -1), 0);
    assert_int_equal(check((struct launcher_request){REQUEST_SIGNAL, .signal_number = SIGSTOP}, -1), -EINVAL);
}

static void the_launcher_survives_a_late_stop_and_leaves_after_nonsense(UNUSED void **state)
{
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    pid_t launcher = fork();
    if (launcher == 0) {
        close(sockets[0]);
        _exit(launcher_run(&(struct nm_settings){.usage_source = USAGE_PROC, .account.uid = geteuid()},
                           sockets[1]));
    }
    close(sockets[1]);
    AUTO_CLOSE int fd = sockets[0], empty_job = memfd_create("job", 0);
    struct launcher_request requests[] = {
        {.kind = REQUEST_PREPARE}, {REQUEST_STOP, .tag = 5}, {REQUEST_REMOVE, .tag = 6}};
    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        packet_send(fd, &requests[i], sizeof(requests[i]),
                    requests[i].kind == REQUEST_REMOVE ? empty_job : -1, 0);
    struct launcher_features features;
    struct launcher_event event;
    assert_int_equal(recv(fd, &features, sizeof(features), 0), sizeof(features));
    assert_true(recv(fd, &event, sizeof(event), 0) > 0);
    assert_int_equal(event.exit.last.tag, 6);
    assert_int_equal(event.exit.status, EXIT_FAILURE);

    packet_send(fd, "nonsense", 8, -1, 0);
    assert_int_equal(recv(fd, &event, sizeof(event), 0), 0);
    assert_int_equal(waitpid(launcher, NULL, 0), launcher);
}

static const char *own_cgroup(const char *memberships, const char *controller)
{
    static const char mounts[] = "1 0 0:1 / /proc rw - proc proc rw\n"
                                 "2 0 0:2 / /cg/cpuset rw shared:1 - cgroup cgroup rw,cpuset\n"
                                 "3 0 0:3 / /cg/both rw - cgroup cgroup rw,cpu,cpuacct\n"
                                 "4 0 0:4 /docker/a /cg/memory rw - cgroup cgroup rw,memory\n"
                                 "5 0 0:5 / /cg/unified rw - cgroup2 cgroup2 rw\n";
    static struct hierarchy found;
    AUTO_FCLOSE FILE *membership_file = fmemopen((void *)memberships, strlen(memberships), "r");
    AUTO_FCLOSE FILE *mount_file = fmemopen((void *)mounts, strlen(mounts), "r");
    return hierarchy_parse(membership_file, mount_file, controller, &found) == 0 ? found.own : "none";
}

static void our_own_cgroup_is_found_on_each_hierarchy(UNUSED void **state)
{
    const char *memberships = "3:cpuset:/x\n2:cpu,cpuacct:/a:b\n1:memory:/docker/a/in\n0::/\n";
    assert_string_equal(own_cgroup(memberships, "cpu"), "/cg/both/a:b");
    assert_string_equal(own_cgroup(memberships, "memory"), "/cg/memory/in");
    assert_string_equal(own_cgroup(memberships, NULL), "/cg/unified");
    assert_string_equal(own_cgroup(memberships, "pids"), "none");
    assert_string_equal(own_cgroup("1:memory:/docker/another\n", "memory"), "none");
}

static void a_process_cannot_forge_its_figures_with_its_name(UNUSED void **state)
{
    struct process process;
    assert_true(
        process_parse("7 (a) S 1 (b) R 5 7 7 0 -1 0 0 0 0 0 100 200 400 800 20 0 1 0 9 9 3 0", &process));
    assert_int_equal(process.parent, 5);
    assert_string_equal(process.name, "a) S 1 (b");
    assert_int_equal(process.reaped_cpu_ns, 4 * process.own_cpu_ns);
    assert_int_equal(process.resident_bytes, 3 * getpagesize());
    assert_false(process_parse("7 (a) R 5 7", &process));
    assert_false(process_parse("", &process));
}

static bool add_pid(const struct process *process, void *sum)
{
    *(int *)sum += process->pid;
    return true;
}

static void a_walk_finds_descendants_only_and_ends_on_a_cycle(UNUSED void **state)
{
    struct process items[] = {{2, .parent = 1},  {4, .parent = 1},   {8, .parent = 2},
                              {16, .parent = 8}, {64, .parent = 32}, {32, .parent = 64}};
    struct processes processes = {items, ARRAY_LEN(items)};
    int sum = 0;
    processes_walk(&processes, 2, add_pid, &sum);
    assert_int_equal(sum, 8 + 16);
    processes_walk(&processes, 32, add_pid, &sum);
    assert_true(sum > 64 + 32);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_that_the_daemon_would_never_send_are_refused),
        cmocka_unit_test(the_launcher_survives_a_late_stop_and_leaves_after_nonsense),
        cmocka_unit_test(our_own_cgroup_is_found_on_each_hierarchy),
        cmocka_unit_test(a_process_cannot_forge_its_figures_with_its_name),
        cmocka_unit_test(a_walk_finds_descendants_only_and_ends_on_a_cycle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
