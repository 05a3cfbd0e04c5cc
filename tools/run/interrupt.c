#include "tools/run/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "common/clock.h"

enum { INSIST_AFTER_MS = 1000 }; /* timeout(1), for one, sends its signal twice in a row. */

static volatile sig_atomic_t received;
static _Atomic int64_t received_ms;
static int wake_fd = -1;

void interrupt_die_of(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void on_signal(int number)
{
    int saved = errno;
    if (!received) {
        received_ms = clock_monotonic_ms();
        received = number;
        eventfd_write(wake_fd, 1);
    } else if (number != SIGHUP && clock_monotonic_ms() - received_ms >= INSIST_AFTER_MS) {
        interrupt_die_of(number);
    }
    errno = saved;
}

int interrupt_catch(struct error *err)
{
    if ((wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_sys(err, -errno, "prepare for signals");
    struct sigaction action = {.sa_handler = on_signal}, hangup;
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* As under nohup. */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    return wake_fd;
}

int interrupt_received(void)
{
    return received;
}
