/* For the tests of io/: each runs once on each backend, in `rig.loop`, and must leave no descriptor open. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/buf.h"
#include "common/clock.h"
#include "io/loop.h"

enum { RIG_PATIENCE_MS = 60000 };

struct rig {
    enum loop_backend backend;
    struct loop *loop;
};

extern struct rig rig;

int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* Returns the number of failures. Says so, and leaves io_uring out, if the kernel refuses it. */
int rig_run(const struct CMUnitTest *tests, size_t count);
bool rig_has_io_uring(void);
/* Another loop on the backend under test. */
struct loop *rig_loop_new(void);

#define TURN_UNTIL(condition)                                                                                \
    for (int64_t give_up_ms = clock_monotonic_ms() + RIG_PATIENCE_MS; !(condition); loop_turn(rig.loop, 1))  \
    assert_true(clock_monotonic_ms() < give_up_ms)
/* Enough turns for anything that is ready to happen, before a test asserts that something has not. */
void rig_settle(void);

int rig_open_descriptors(void);
/* Connects without turning the loop. The socket does not block. */
int rig_connect(const char *host, uint16_t port);
/* These turn the loop while they wait. */
void rig_send(int fd, const void *bytes, size_t len);
/* Appends what comes next to `received`. False at the end of the connection. */
bool rig_receive(int fd, struct buf *received);

#define assert_contains(text, part)                                                                          \
    do {                                                                                                     \
        if (!strstr(text, part))                                                                             \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                                     \
    } while (0)
