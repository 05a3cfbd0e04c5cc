/* heddle-scale: what the scheduler alone costs in a full cluster, at any size, with no network in the way.
 *
 * Capacity runs 1,000 queues. In each, one application keeps asking and ten wait at the AM share. Once the
 * cluster is full, each turn ends a random container and grants its room again. */
#include <inttypes.h>
#include <sys/resource.h>

#include "common/buf.h"
#include "common/clock.h"
#include "common/queues/load.h"
#include "common/table.h"
#include "scheduler/scheduler.h"

enum {
    QUEUES = 1000,
    BLOCKED_PER_QUEUE = 10,
    CONTAINERS_PER_NODE = 20,
    NODES_PER_RACK = 40,
    TURNS = 500000,
    NODES_MAX = 200000
};

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "heddle-scale: %s\n", what);
    exit(1);
}

static struct queue_tree *make_tree(void)
{
    AUTO_BUF struct buf text = {0};
    buf_puts(&text, "yarn.scheduler.capacity.resource-calculator=org.apache.hadoop.yarn.util.resource."
                    "DominantResourceCalculator\n"
                    "yarn.scheduler.capacity.maximum-am-resource-percent=0.0000001\nroot.queues=");
    for (int i = 0; i < QUEUES; i++)
        buf_printf(&text, "q%d,", i);
    for (int i = 0; i < QUEUES; i++)
        buf_printf(&text, "\nroot.q%d.capacity=1w\nroot.q%d.user-limit-factor=2", i, i);
    AUTO_PROBLEMS struct problems problems = {0};
    struct queue_tree *tree = NULL;
    require(queue_tree_from_text(buf_text(&text), NULL, &problems, &tree) == 0, "the queues were refused");
    return tree;
}

static void populate(struct scheduler *s, const struct queue_tree *tree, long nodes)
{
    for (long i = 0; i < nodes; i++) {
        char host[32], rack[32];
        struct sched_node *node;
        snprintf(host, sizeof(host), "host%ld", i);
        snprintf(rack, sizeof(rack), "/rack%ld", i / NODES_PER_RACK);
        struct node_options options = {host, rack, NULL,
                                       resource_of(CONTAINERS_PER_NODE * 2048, CONTAINERS_PER_NODE), NULL};
        require(scheduler_node_add(s, &options, &node) == 0, "out of memory");
    }
    struct ask ask = {{.size = resource_of(2048, 1)}, PLACE_ANY, INT32_MAX, true, NULL};
    for (size_t i = 1; i < tree->queue_count; i++) {
        struct app_options options = {
            .queue = scheduler_queue_find(s, tree->queues[i]->path), .user = "user", .am_size = ask.key.size};
        for (int n = 0; n <= BLOCKED_PER_QUEUE; n++) {
            struct sched_app *app;
            require(scheduler_app_add(s, &options, &app) == 0 && scheduler_ask(s, app, &ask) == 0,
                    "out of memory");
        }
    }
}

static size_t decide(struct scheduler *s, struct sched_container **grants, size_t capacity)
{
    struct plan plan = {.grants = grants, .capacity = capacity};
    require(scheduler_decide(s, 0, &plan) == 0, "out of memory");
    return plan.grant_count;
}

int main(int argc, char **argv)
{
    long nodes = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    require(nodes >= QUEUES && nodes <= NODES_MAX, "give the number of nodes, from 1000 to 200000");
    struct queue_tree *tree = make_tree();
    struct scheduler *s =
        scheduler_new(&(struct scheduler_options){0, true, resource_of(1024, 1), 1000}, tree);
    size_t count = (size_t)nodes * CONTAINERS_PER_NODE;
    AUTO_FREE struct sched_container **held = calloc(count + 1, sizeof(*held));
    require(s && held, "out of memory");
    populate(s, tree, nodes);
    require(decide(s, held, count + 1) == count, "the cluster was not filled exactly");

    int64_t start_ns = clock_monotonic_ns();
    for (uint64_t turn = 1; turn <= TURNS; turn++) {
        struct sched_container *grants[2], **slot = &held[hash_u64(turn) % count];
        scheduler_release(s, *slot);
        require(decide(s, grants, ARRAY_LEN(grants)) == 1, "freed room was not granted once");
        *slot = grants[0];
    }
    int64_t turn_ns = (clock_monotonic_ns() - start_ns) / TURNS;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%7ld nodes, %8zu containers: %.1f us for a release and a grant, %ld MB resident\n", nodes, count,
           (double)turn_ns / 1000, usage.ru_maxrss / 1024);
    scheduler_free(s);
    queue_tree_free(tree);
    return 0;
}
