/* heddle-scale-mixed: what a decision costs under a mixed load, and the longest that one call takes.
 *
 * Times are this thread's CPU time, so that other processes disturb them only through the caches. */
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "common/histogram.h"
#include "perf/scale/mixed/world.h"

enum { WARM_UP_TURNS = 20000, TURNS = 100000, TURNS_PER_MS = 20, WATCHED_MS = 8000, CHANGE_MS = 50 };

static int64_t cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void turn(struct world *world, int times)
{
    for (int i = 1; i <= times; i++) {
        world->now_ms += i % TURNS_PER_MS == 0;
        world_turn_over(world);
        while (world_decide(world))
            continue;
    }
}

/* Applications and nodes change too, and there is time for rounds of preemption and for upkeep. */
static void watch_steps(struct world *world, struct histogram *steps_ns)
{
    for (int ms = 0; ms < WATCHED_MS; ms++, world->now_ms++) {
        world_turn_over(world);
        if (ms % CHANGE_MS == 0)
            world_resize_node(world);
        /* The larger the applications, the longer they live. */
        if (ms % (CHANGE_MS + world->options.nodes / world->options.apps) == 0)
            world_replace_app(world);
        for (bool has_more = true; has_more;) {
            int64_t start_ns = cpu_ns();
            has_more = world_decide(world);
            histogram_add(steps_ns, (uint64_t)(cpu_ns() - start_ns));
        }
    }
}

static void measure(const struct world_options *options)
{
    static struct histogram steps_ns;
    struct world world;
    steps_ns = (struct histogram){0};
    world_init(&world, options);
    turn(&world, WARM_UP_TURNS);
    int64_t start_ns = cpu_ns(), earlier_grants = world.grants;
    turn(&world, TURNS);
    double grant_us = (double)(cpu_ns() - start_ns) / 1000 / (double)(world.grants - earlier_grants);
    size_t held = world.held_count;
    watch_steps(&world, &steps_ns);
    printf("%-9s%4d%%%7ld%7ld%12zu%9.2f%10.0f%9.0f%11" PRId64 "\n", options->is_fair ? "Fair" : "Capacity",
           options->percent, options->nodes, options->apps, held, grant_us,
           (double)histogram_quantile(&steps_ns, 0.999) / 1000, (double)steps_ns.max / 1000,
           world.preemptions);
    fflush(stdout);
    world_fini(&world);
}

static void measure_all(void)
{
    static const long sizes[][2] = {{1000, 10}, {1000, 10000}, {50000, 10}, {50000, 10000}};
    static const int percents[] = {5, 95, 100};
    for (int is_fair = 0; is_fair <= 1; is_fair++)
        for (size_t i = 0; i < ARRAY_LEN(percents); i++)
            for (size_t j = 0; j < ARRAY_LEN(sizes); j++)
                measure(&(struct world_options){is_fair, sizes[j][0], sizes[j][1], percents[i]});
}

static long number_within(const char *text, long min, long max)
{
    char *end;
    long number = strtol(text, &end, 10);
    return !*end && number >= min && number <= max ? number : 0;
}

int main(int argc, char **argv)
{
    struct world_options one = {0};
    if (argc == 5 && (strcmp(argv[1], "fair") == 0 || strcmp(argv[1], "capacity") == 0))
        one = (struct world_options){strcmp(argv[1], "fair") == 0, number_within(argv[3], 100, 200000),
                                     number_within(argv[4], 10, 100000), (int)number_within(argv[2], 1, 100)};
    if (argc > 1 && !(one.nodes && one.apps && one.percent)) {
        fputs("Usage: heddle-scale-mixed [capacity|fair PERCENT NODES APPS]\n"
              "with 1 to 100 percent, 100 to 200000 nodes and 10 to 100000 applications\n",
              stderr);
        return 2;
    }
    puts("                                         us for a   Longest call, us\n"
         "Policy    Full  Nodes   Apps  Containers    grant    99.9th      all  Preempted");
    if (argc > 1)
        measure(&one);
    else
        measure_all();
    return 0;
}
