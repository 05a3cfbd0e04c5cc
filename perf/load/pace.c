#include "perf/load/pace.h"

#include "common/clock.h"
#include "common/table.h"

static int64_t next_due_ns(const struct pace *pace)
{
    /* Each act has a fixed, scattered place in its step. At even distances, all could coincide with a
     * heartbeat, or all miss one. */
    double place = (double)(hash_more(0, (uint64_t)pace->done) % 1000) / 1000;
    double seconds = ((double)pace->done + place) / (double)pace->per_second;
    return pace->start_ns + (int64_t)(seconds * NS_PER_SECOND);
}

static void schedule(struct pace *pace)
{
    if (pace->done < pace->total)
        loop_timer_start_at_ns(pace->run->loop, &pace->timer, next_due_ns(pace));
}

static void on_due(struct loop_timer *timer)
{
    struct pace *pace = CONTAINER_OF(timer, struct pace, timer);
    /* All that are due, so that a generator which is behind still does each in its own phase. */
    for (; pace->done < pace->total && next_due_ns(pace) <= clock_monotonic_ns();
         pace->done++, pace->turn++) {
        tally_time_since(pace->run->tally, LATENCY_LATENESS, next_due_ns(pace));
        pace->act(pace, next_due_ns(pace));
    }
    schedule(pace);
}

void pace_start(struct pace *pace, int64_t per_second, int64_t start_ns)
{
    pace->timer.on_due = on_due;
    pace->start_ns = start_ns;
    pace->per_second = per_second;
    pace->done = 0;
    pace->total = per_second * pace->run->phase->ms / 1000;
    schedule(pace);
}

void pace_stop(struct pace *pace)
{
    loop_timer_cancel(pace->run->loop, &pace->timer);
}
