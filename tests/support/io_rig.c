#include "tests/support/io_rig.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <string.h>
#include <sys/syscall.h>

#include "common/log.h"
#include "io/address.h"

struct rig rig;
static int descriptors_before;

int rig_open_descriptors(void)
{
    DIR *dir = opendir("/proc/self/fd");
    int count = 0;
    while (dir && readdir(dir))
        count++;
    assert_true(dir && closedir(dir) == 0);
    return count;
}

static const char *backend_name(void)
{
    return rig.backend == LOOP_EPOLL ? "epoll" : "io_uring";
}

struct loop *rig_loop_new(void)
{
    struct loop *loop = NULL;
    struct error err;
    if (loop_new(rig.backend, &loop, &err) < 0)
        fail_msg("%s", err.text);
    assert_string_equal(loop_backend_name(loop), backend_name());
    return loop;
}

int rig_setup(void **state UNUSED)
{
    descriptors_before = rig_open_descriptors();
    rig.loop = rig_loop_new();
    return 0;
}

int rig_teardown(void **state UNUSED)
{
    loop_free(rig.loop);
    assert_int_equal(rig_open_descriptors(), descriptors_before);
    return 0;
}

/* Asks the kernel itself, so that a fault in the loop's own probe cannot pass as a skip. */
bool rig_has_io_uring(void)
{
    struct io_uring_params params = {.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN};
    AUTO_CLOSE int fd = (int)syscall(SYS_io_uring_setup, 1, &params);
    return fd >= 0;
}

int rig_run(const struct CMUnitTest *tests, size_t count)
{
    int failures = 0;
    log_threshold = LOG_LEVEL_ERROR;
    for (rig.backend = LOOP_IO_URING; rig.backend <= LOOP_EPOLL; rig.backend++) {
        if (rig.backend == LOOP_IO_URING && !rig_has_io_uring()) {
            print_message("[  SKIPPED ] on io_uring, which this kernel lacks or forbids\n");
            continue;
        }
        print_message("[ BACKEND  ] %s\n", backend_name());
        failures += _cmocka_run_group_tests(backend_name(), tests, count, NULL, NULL);
    }
    return failures;
}

void rig_settle(void)
{
    for (int i = 0; i < 20; i++)
        loop_turn(rig.loop, 1);
}

int rig_connect(const char *host, uint16_t port)
{
    union address address;
    assert_true(address_parse(host, port, &address));
    int fd = address_socket(&address);
    assert_return_code(fd, -fd);
    assert_return_code(fcntl(fd, F_SETFL, 0), errno);
    assert_return_code(connect(fd, &address.any, address_len(&address)), errno);
    assert_return_code(fcntl(fd, F_SETFL, O_NONBLOCK), errno);
    return fd;
}

void rig_send(int fd, const void *bytes, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t sent;
        TURN_UNTIL((sent = send(fd, (const char *)bytes + done, len - done, MSG_NOSIGNAL)) >= 0 ||
                   errno != EAGAIN);
        assert_return_code(sent, errno);
        done += (size_t)sent;
    }
}

bool rig_receive(int fd, struct buf *received)
{
    uint8_t bytes[65536];
    ssize_t len;
    TURN_UNTIL((len = recv(fd, bytes, sizeof(bytes), 0)) >= 0 || errno != EAGAIN);
    if (len > 0)
        buf_append(received, bytes, (size_t)len);
    return len > 0;
}
