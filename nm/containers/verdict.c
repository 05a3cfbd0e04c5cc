#include "nm/containers/verdict.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#define MIB (1024.0 * 1024.0)

/* Spark looks for "X MB of Y MB physical memory used" when it explains a lost executor. */
static void explain_memory_kill(const struct ending *ending, struct buf *diagnostics)
{
    const struct memory_kill *kill = &ending->exit->memory_kill;
    double peak_mb = (double)ending->exit->last.peak_memory_bytes / MIB;
    if (ending->limit_mb && peak_mb >= 0.95 * (double)ending->limit_mb)
        buf_printf(diagnostics,
                   "Container killed for exceeding its memory limit of %" PRId64
                   " MB (peak: %.1f MB of %" PRId64 " MB physical memory used).",
                   ending->limit_mb, peak_mb, ending->limit_mb);
    else if (ending->limit_mb)
        buf_printf(diagnostics,
                   "Container killed because the node ran out of memory. Its peak of %.1f MB was within its "
                   "limit of %" PRId64 " MB.",
                   peak_mb, ending->limit_mb);
    else
        buf_printf(
            diagnostics,
            "Container killed because the node ran out of memory. Its peak was %.1f MB, and it had no limit.",
            peak_mb);
    if (kill->by_shrinking)
        buf_puts(diagnostics, " It held more than that when it was resized.");
    else if (kill->victim_pid)
        buf_printf(diagnostics, " The victim was process %d (%.15s).", kill->victim_pid, kill->victim_name);
    else
        buf_puts(diagnostics, " Naming the victim process takes BPF.");
}

int32_t verdict_reach(const struct ending *ending, struct buf *diagnostics)
{
    const struct child_exit *exit = ending->exit;
    if (exit->memory_kill.happened) {
        explain_memory_kill(ending, diagnostics);
        return CONTAINER_EXIT_MEMORY;
    }
    if (ending->stop.reason && !ending->outcome->ended_alone) {
        buf_puts(diagnostics, ending->stop.reason);
        return ending->stop.status;
    }
    if (ending->outcome->code < 0 || exit->status < 0) {
        buf_printf(diagnostics, "Cannot launch the container: %s",
                   exit->status < 0 ? exit->problem : ending->outcome->text);
        return CONTAINER_EXIT_CANNOT_LAUNCH;
    }
    if (*exit->problem) {
        buf_printf(diagnostics, "Container killed because %s.", exit->problem);
        return exit->status;
    }
    if (exit->status != 0) {
        const char *signal_name = exit->status > 128 ? sigabbrev_np(exit->status - 128) : NULL;
        buf_printf(diagnostics, "Container exited with a non-zero exit code %d", exit->status);
        if (signal_name)
            buf_printf(diagnostics, " (SIG%s)", signal_name);
        buf_printf(diagnostics, ".%s", ending->outcome->text);
    }
    return exit->status;
}
