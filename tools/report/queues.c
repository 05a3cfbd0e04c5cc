/* heddle queues */
#include <inttypes.h>

#include "tools/cli/grid.h"
#include "tools/report/amounts.h"

static double vcores_of(const Pb__Amounts *amounts)
{
    return amounts ? (double)amounts->millicores / 1000 : 0;
}

static json_t *amounts_json(const Pb__Amounts *amounts)
{
    return json_pack("{sI sf}", "memory_mb", (json_int_t)(amounts ? amounts->memory_mb : 0), "vcores",
                     vcores_of(amounts));
}

static int print_json(const Pb__GetQueuesResponse *list, struct error *err)
{
    json_t *queues = json_array();
    for (size_t i = 0; i < list->n_queues; i++) {
        const Pb__QueueUsage *queue = list->queues[i];
        json_push(&queues,
                  json_pack("{so so si sI so so so so so so so}", "path", json_text(queue->path), "policy",
                            json_text(queue->policy), "apps", queue->applications, "containers",
                            (json_int_t)queue->containers, "allocated", amounts_json(queue->allocated),
                            "used", amounts_json(queue->used), "charged", amounts_json(queue->charged),
                            "pending", amounts_json(queue->pending), "guarantee",
                            amounts_json(queue->guarantee), "maximum", amounts_json(queue->maximum), "state",
                            json_text(queue->state)));
    }
    return json_print(json_pack("{so}", "queues", queues), err);
}

static void add_amounts(struct grid *grid, const Pb__Amounts *amounts)
{
    if (amounts && (amounts->memory_mb || amounts->millicores))
        grid_printf(grid, "%s, %.2f vcores", megabytes_text(amounts->memory_mb).text, vcores_of(amounts));
    else
        grid_text(grid, NULL);
}

static int print_table(const Pb__GetQueuesResponse *list, struct error *err)
{
    AUTO_GRID struct grid grid;
    grid_init(&grid,
              "QUEUE|POLICY|>APPS|>CONTAINERS|>ALLOCATED|>USED|>CHARGED|>PENDING|>GUARANTEE|>MAXIMUM|STATE");
    for (size_t i = 0; i < list->n_queues; i++) {
        const Pb__QueueUsage *queue = list->queues[i];
        grid_text(&grid, queue->path);
        grid_text(&grid, queue->policy);
        grid_printf(&grid, "%d", queue->applications);
        grid_printf(&grid, "%" PRId64, queue->containers);
        add_amounts(&grid, queue->allocated);
        add_amounts(&grid, queue->used);
        add_amounts(&grid, queue->charged);
        add_amounts(&grid, queue->pending);
        add_amounts(&grid, queue->guarantee);
        add_amounts(&grid, queue->maximum);
        grid_text(&grid, queue->state);
    }
    return grid_print(&grid, stdout, err);
}

static int run(const struct args *args, struct error *err)
{
    AUTO_SESSION struct session session;
    Pb__GetQueuesRequest request = PB__GET_QUEUES_REQUEST__INIT;
    const Pb__GetQueuesResponse *list;
    int rc = session_open(&session, args, err);
    if (rc < 0 || (rc = session_call(&session, SESSION_HEDDLE, "getQueues", &request.base,
                                     &pb__get_queues_response__descriptor, args->arena, &list, err)) < 0)
        return rc;
    return args_value(args, "--json") ? print_json(list, err) : print_table(list, err);
}

const struct command queues_command = {
    .name = "queues",
    .summary = "List the queues, with what each is allocated, uses and is charged",
    .details =
        "USED is what the kernel measures. CHARGED is what the scheduler orders by. PENDING is asked for\n"
        "and not yet granted. GUARANTEE and MAXIMUM are for the nodes that there are now.\n",
    .examples = "  heddle queues\n"
                "  heddle queues --json | jq '.queues[] | {path, used}'\n",
    .finds_cluster = true,
    .reports = true,
    .run = run,
};
