#include "perf/load/master.h"

#include "common/clock.h"
#include "common/table.h"
#include "perf/load/messages.h"
#include "proto/convert.h"

/* Spark's defaults. */
enum { FIRST_POLL_MS = 200, IDLE_POLL_MS = 3000, FINISH_RETRY_MS = 100 };
/* What an application that is blocked by a limit asks for. */
enum { OVER_THE_LIMIT = 100 };

struct ask {
    struct list link;
    struct want want;
    int64_t missing, due_ns;
    int64_t poll_ms; /* Or POLL_AS_SPARK. */
    bool sent;
    struct tally *tally; /* Of the phase in which it was due. NULL once it has been given up on. */
};

struct held {
    bool is_task;
};

struct master {
    struct master_options options;
    struct run *run;
    struct id_text name;
    struct rpc_client *rm;
    int32_t response_id;
    bool busy, finishing;

    struct list asks;
    struct want last;        /* Of the last ask that was sent. */
    bool owes_zero;          /* Stock's client repeats a met ask with a count of zero. */
    struct table containers; /* Of struct held, by hash_u64 of the container's number. */
    int64_t tasks;
    struct want standing; /* What replaces a standing container. */
    /* Whether its blocked ask should stand, what it has said last, and what has been answered. */
    bool wants_block, sent_block, is_blocked;

    struct loop_timer poll;
    int64_t call_due_ns;
    int64_t backoff_ms;
};

static struct ask *first_ask(const struct master *master)
{
    return LIST_HEAD_ITEM(&master->asks, struct ask, link);
}

static void wake_at(struct master *master, int64_t due_ns)
{
    master->call_due_ns = due_ns;
    loop_timer_start_at_ns(master->run->loop, &master->poll, due_ns);
}

static void hold(struct master *master, uint64_t hash, bool is_task)
{
    struct held *held = malloc(sizeof(*held));
    if (!held || table_add(&master->containers, hash, held) < 0) {
        free(held);
        run_fail(master->run, "out of memory");
        return;
    }
    held->is_task = is_task;
    master->tasks += is_task;
    master->options.census->tasks += is_task;
}

static void take_grant(struct master *master, const Pb__Container *container)
{
    struct run *run = master->run;
    struct ask *ask = first_ask(master);
    struct container_id id = container_id_from_wire(container->id);
    uint64_t hash = hash_u64((uint64_t)id.number);
    struct resource size;
    const char *fault = NULL;
    bool is_limited = master->options.blocked_by == BLOCKED_BY_LIMIT;
    if (!is_limited && (!ask || !ask->sent))
        fault = "was not asked for";
    else if (is_limited && master->containers.count + 1 >= OVER_THE_LIMIT)
        fault = "shows that no limit blocks it";
    else if (!app_id_equal(id.attempt.app, master->options.app))
        fault = "is another application's";
    else if (table_find(&master->containers, hash, NULL, NULL))
        fault = "was granted before";
    else if (resource_from_wire(container->resource, &resource_types_basic, &size, NULL) < 0 ||
             !resource_fits(&master->last.size, &size))
        fault = "is smaller than what was asked for";
    else if (!container->priority || container->priority->priority != master->last.priority)
        fault = "has the wrong priority";
    else if (!container->container_token || container->container_token->password.len == 0)
        fault = "has no signed token";
    if (fault) {
        run_fail(run, "%s got %s, which %s", master->name.text, container_id_text(id).text, fault);
        return;
    }

    nodes_start_container(master->options.nodes, container->nodeid, id, &size, master->last.run_ms);
    run->tally->counts[COUNT_GRANTED]++;
    hold(master, hash, master->last.run_ms != RUNS_FOR_EVER);
    if (is_limited)
        return;
    master->options.census->wanted--;
    if (--ask->missing > 0)
        return;
    if (ask->tally)
        tally_time_since(ask->tally, LATENCY_GRANT, ask->due_ns);
    master->owes_zero = true;
    free(LIST_POP_ITEM(&master->asks, struct ask, link));
}

/* True for a standing container. */
static bool take_exit(struct master *master, const Pb__ContainerStatus *status)
{
    struct container_id id = container_id_from_wire(status->container_id);
    uint64_t hash = hash_u64((uint64_t)id.number);
    struct held *held = table_find(&master->containers, hash, NULL, NULL);
    if (!held || !(held->is_task || master->run->has_turned_over) || status->exit_status != 0 ||
        !app_id_equal(id.attempt.app, master->options.app)) {
        run_fail(master->run, "%s was told that %s%s ended with %d: %s", master->name.text,
                 container_id_text(id).text, held ? "" : ", which it does not hold,", status->exit_status,
                 status->diagnostics);
        return false;
    }
    bool is_task = held->is_task;
    table_remove(&master->containers, hash, held);
    free(held);
    master->tasks -= is_task;
    master->options.census->tasks -= is_task;
    master->run->tally->counts[COUNT_COMPLETED]++;
    return !is_task;
}

static void take_exits(struct master *master, const Pb__AllocateResponse *reply)
{
    int64_t standing = 0;
    for (size_t i = 0; i < reply->n_completed_container_statuses; i++)
        standing += take_exit(master, reply->completed_container_statuses[i]);
    if (standing > 0 && master->options.blocked_by == NOT_BLOCKED)
        master_ask(master, &master->standing, standing, clock_monotonic_ns());
}

/* Masters that start together would poll together for ever, so each has its own place in the interval. */
static int64_t next_idle_poll_ns(const struct master *master, int64_t now_ns)
{
    int64_t interval_ns = IDLE_POLL_MS * NS_PER_MS;
    int64_t place_ns = (int64_t)(hash_more(2, (uint64_t)master->options.app.number) % (uint64_t)interval_ns);
    return now_ns + interval_ns - (now_ns + place_ns) % interval_ns;
}

static void schedule_next_call(struct master *master)
{
    const struct ask *ask = first_ask(master);
    int64_t delay_ms = IDLE_POLL_MS;
    if (master->finishing || (ask && !ask->sent) || master->wants_block != master->sent_block) {
        delay_ms = 0;
    } else if (ask && ask->poll_ms != POLL_AS_SPARK) {
        delay_ms = ask->poll_ms;
    } else if (ask || master->is_blocked) {
        delay_ms = master->backoff_ms;
        master->backoff_ms = MIN(2 * delay_ms, IDLE_POLL_MS);
    }
    int64_t now_ns = clock_monotonic_ns(), due_ns = now_ns + delay_ms * NS_PER_MS;
    if (delay_ms == IDLE_POLL_MS && !ask)
        due_ns = next_idle_poll_ns(master, now_ns);
    master->busy = false;
    wake_at(master, due_ns);
}

static void on_allocated(void *context, const struct rpc_result *result)
{
    struct master *master = context;
    struct run *run = master->run;
    const Pb__AllocateResponse *reply = run_response(run, result, master->name.text, "allocate");
    if (!reply)
        return;
    run->tally->counts[COUNT_ALLOCATES]++;
    tally_time_since(run->tally, LATENCY_ALLOCATE, master->call_due_ns);
    if (reply->has_a_m_command)
        run_fail(run, "%s was told to register again or to shut down", master->name.text);
    if (reply->response_id != ++master->response_id)
        run_fail(run, "%s expected reply %d and got %d", master->name.text, master->response_id,
                 reply->response_id);
    const Pb__Token *token = reply->am_rm_token;
    if (token && rpc_client_set_token(master->rm, token->identifier, token->password) < 0)
        run_fail(run, "out of memory");
    for (size_t i = 0; i < reply->n_allocated_containers; i++)
        take_grant(master, reply->allocated_containers[i]);
    take_exits(master, reply);
    master->options.census->blocked += master->sent_block - master->is_blocked;
    master->is_blocked = master->sent_block;
    for (size_t i = 0; i < reply->n_updated_nodes; i++)
        if (reply->updated_nodes[i]->node_state != PB__NODE_STATE__NS_RUNNING)
            run_fail(run, "%s was told that a node is unusable", master->name.text);
    schedule_next_call(master);
}

static void add_asks(struct master *master, Pb__AllocateRequest *request, struct arena *arena)
{
    const struct nodes *nodes = master->options.nodes;
    struct ask *ask = first_ask(master);
    bool is_new = ask && !ask->sent;
    /* A new count for the very same containers takes the place of the zero. */
    if (master->owes_zero &&
        (!is_new || master->last.host_count > 0 || master->last.priority != ask->want.priority))
        want_add_asks(&master->last, 0, nodes, request, arena);
    master->owes_zero = false;

    if (master->wants_block != master->sent_block) {
        master->sent_block = master->wants_block;
        master->last = want_blocked(master->run->options, master->options.blocked_by);
        int64_t count = master->last.absent_host ? 1 : OVER_THE_LIMIT;
        want_add_asks(&master->last, master->sent_block ? count : 0, nodes, request, arena);
    } else if (is_new) {
        master->last = ask->want;
        want_add_asks(&master->last, ask->missing, nodes, request, arena);
        ask->sent = true;
        master->backoff_ms = FIRST_POLL_MS;
    }
}

static void allocate(struct master *master)
{
    AUTO_ARENA struct arena arena = {0};
    Pb__ResourceBlacklistRequest blacklist = PB__RESOURCE_BLACKLIST_REQUEST__INIT;
    Pb__AllocateRequest request = PB__ALLOCATE_REQUEST__INIT;
    request.ask = (Pb__ResourceRequest * [2 * WANT_REQUESTS_MAX]){0};
    request.blacklist_request = &blacklist;
    PB_SET(&request, response_id, master->response_id);
    PB_SET(&request, progress, 0.1F);
    add_asks(master, &request, &arena);
    if (arena.failed)
        run_fail(master->run, "out of memory");
    else
        run_call(master->run, master->rm, "allocate", &request.base, &pb__allocate_response__descriptor,
                 on_allocated, master);
}

static void on_finished(void *context, const struct rpc_result *result)
{
    struct master *master = context;
    const Pb__FinishApplicationMasterResponse *reply =
        run_response(master->run, result, master->name.text, "finishApplicationMaster");
    if (reply && reply->isunregistered)
        master->options.census->registered--;
    else if (reply)
        wake_at(master, clock_monotonic_ns() + FINISH_RETRY_MS * NS_PER_MS);
}

static void call(struct master *master)
{
    loop_timer_cancel(master->run->loop, &master->poll);
    master->busy = true;
    if (!master->finishing) {
        allocate(master);
        return;
    }
    Pb__FinishApplicationMasterRequest request = PB__FINISH_APPLICATION_MASTER_REQUEST__INIT;
    PB_SET(&request, final_application_status, PB__FINAL_APPLICATION_STATUS__APP_SUCCEEDED);
    run_call(master->run, master->rm, "finishApplicationMaster", &request.base,
             &pb__finish_application_master_response__descriptor, on_finished, master);
}

static void on_poll(struct loop_timer *timer)
{
    struct master *master = CONTAINER_OF(timer, struct master, poll);
    tally_time_since(master->run->tally, LATENCY_LATENESS, master->call_due_ns);
    call(master);
}

static void call_unless_busy(struct master *master, int64_t due_ns)
{
    if (master->busy)
        return;
    master->call_due_ns = due_ns;
    call(master);
}

void master_ask(struct master *master, const struct want *want, int64_t count, int64_t due_ns)
{
    struct run *run = master->run;
    struct ask *ask = malloc(sizeof(*ask));
    if (!ask) {
        run_fail(run, "out of memory");
        return;
    }
    *ask = (struct ask){
        .want = *want,
        .missing = count,
        .due_ns = due_ns,
        .poll_ms = run->phase->poll_ms,
        .tally = run->tally,
    };
    if (want->run_ms == RUNS_FOR_EVER)
        master->standing = *want;
    list_append(&master->asks, &ask->link);
    master->options.census->wanted += count;
    run->tally->counts[COUNT_ASKS]++;
    if (first_ask(master) == ask)
        call_unless_busy(master, due_ns);
}

static void set_blocked(struct master *master, bool is_on)
{
    if (master->options.blocked_by == NOT_BLOCKED || master->wants_block == is_on)
        return;
    master->wants_block = is_on;
    /* Such applications have been waiting for long, and poll at the slowest pace. */
    master->backoff_ms = IDLE_POLL_MS;
    call_unless_busy(master, clock_monotonic_ns());
}

void master_block(struct master *master)
{
    set_blocked(master, true);
}

void master_unblock(struct master *master)
{
    set_blocked(master, false);
}

void master_give_up(struct master *master)
{
    LIST_EACH(ask, &master->asks, struct ask, link) {
        if (ask->tally) {
            tally_time_since(ask->tally, LATENCY_GRANT, ask->due_ns);
            ask->tally->counts[COUNT_UNMET_ASKS]++;
            ask->tally = NULL;
        }
        if (!ask->sent) {
            master->options.census->wanted -= ask->missing;
            list_remove(&ask->link);
            free(ask);
        }
    }
}

void master_hurry(struct master *master)
{
    /* An extra poll would shorten the wait of an unmet ask, which is being measured. */
    if (master->tasks > 0 && !first_ask(master))
        call_unless_busy(master, clock_monotonic_ns());
}

void master_finish(struct master *master)
{
    master->finishing = true;
    call_unless_busy(master, clock_monotonic_ns());
}

static void on_registered(void *context, const struct rpc_result *result)
{
    struct master *master = context;
    if (!run_response(master->run, result, master->name.text, "registerApplicationMaster"))
        return;
    master->options.census->registered++;
    master->busy = false;
    call_unless_busy(master, clock_monotonic_ns());
    master->options.on_registered(master->options.context);
}

struct master *master_new(const struct master_options *options, const Pb__Token *token)
{
    struct master *master = malloc(sizeof(*master));
    if (!master) {
        run_fail(options->run, "out of memory");
        return NULL;
    }
    *master = (struct master){
        .options = *options,
        .run = options->run,
        .name = app_id_text(options->app),
        .rm = run_connect(options->run, RM_SERVICE_SCHEDULER, token),
        .busy = true,
        .poll.on_due = on_poll,
        .backoff_ms = FIRST_POLL_MS,
    };
    Pb__RegisterApplicationMasterRequest request = messages_registration();
    run_call(master->run, master->rm, "registerApplicationMaster", &request.base,
             &pb__register_application_master_response__descriptor, on_registered, master);
    return master;
}

void master_free(struct master *master)
{
    if (!master)
        return;
    LIST_EACH(ask, &master->asks, struct ask, link)
        free(ask);
    loop_timer_cancel(master->run->loop, &master->poll);
    rpc_client_free(master->rm);
    TABLE_EACH(held, &master->containers, struct held)
        free(held);
    table_fini(&master->containers);
    free(master);
}
