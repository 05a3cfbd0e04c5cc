#include "perf/load/script/actor.h"

#include <errno.h>
#include <string.h>

#include "common/clock.h"
#include "perf/load/client.h"
#include "perf/load/messages.h"
#include "proto/convert.h"

/* A task that waits, or a container. */
struct item {
    struct list link;
    const struct script_task *task;
    struct container_id id;
    struct resource size;
    int64_t node;
};

enum nearness { ON_NODE, ON_RACK, ANYWHERE };

static void append(struct actor *actor, struct list *list, struct item value)
{
    struct item *item = malloc(sizeof(*item));
    if (!item) {
        run_fail(&actor->cast->run, "out of memory");
        return;
    }
    *item = value;
    list_append(list, &item->link);
}

static void drop(struct item *item)
{
    list_remove(&item->link);
    free(item);
}

void actor_submit(struct actor *actor, struct cast *cast, const struct script_app *spec)
{
    *actor = (struct actor){
        .cast = cast,
        .spec = spec,
        .client = run_connect_as(&cast->run, RM_SERVICE_CLIENT, spec->user, NULL),
        .asked_at = calloc(2 * (size_t)cast->script.node_count, sizeof(int64_t)),
    };
    if (!actor->asked_at)
        run_fail(&cast->run, "out of memory");
    AUTO_ARENA struct arena arena = {0};
    struct rpc_result result = {0};
    actor->id = client_submit(&cast->run, actor->client, spec->queue, &arena, &result);
    run_response(&cast->run, &result, app_id_text(actor->id).text, "submitApplication");
}

void actor_fini(struct actor *actor)
{
    struct list *lists[] = {&actor->waiting_tasks, &actor->held, &actor->running_tasks, &actor->releases};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        LIST_EACH(item, lists[i], struct item, link)
            free(item);
    rpc_client_free(actor->client);
    rpc_client_free(actor->scheduler);
    free(actor->asked_at);
}

void actor_ask(struct actor *actor, int64_t count)
{
    actor->wanted += count;
    actor->ask_changed = true;
}

void actor_add_task(struct actor *actor, const struct script_task *task)
{
    append(actor, &actor->waiting_tasks, (struct item){.task = task});
    actor->ask_changed = true;
}

int64_t actor_release(struct actor *actor, int64_t count)
{
    count = MIN(count, actor->held_count);
    for (int64_t i = 0; i < count; i++) {
        struct item *item = LIST_POP_ITEM(&actor->held, struct item, link);
        nodes_stop_container(actor->cast->nodes, item->node, item->id);
        resource_add(&actor->held_size, &item->size, -1);
        list_append(&actor->releases, &item->link);
    }
    actor->held_count -= count;
    return count;
}

static enum nearness nearness(const struct script *script, const struct script_task *task, int64_t node)
{
    enum nearness best = ANYWHERE;
    for (size_t i = 0; i < task->node_count; i++) {
        if (task->nodes[i] == node)
            return ON_NODE;
        if (strcmp(script->nodes[task->nodes[i]].rack, script->nodes[node].rack) == 0)
            best = ON_RACK;
    }
    return best;
}

/* The oldest of the tasks whose data is nearest, as MapReduce chooses. */
static struct item *nearest_task(const struct actor *actor, int64_t node)
{
    for (enum nearness level = ON_NODE; level <= ANYWHERE; level++)
        LIST_EACH(item, &actor->waiting_tasks, struct item, link)
            if (nearness(&actor->cast->script, item->task, node) == level)
                return item;
    return NULL;
}

static void take_grant(struct actor *actor, const Pb__Container *container)
{
    struct cast *cast = actor->cast;
    struct item grant = {.id = container_id_from_wire(container->id),
                         .node = nodes_find(cast->nodes, container->nodeid)};
    if (grant.node < 0 ||
        resource_from_wire(container->resource, &resource_types_basic, &grant.size, NULL) < 0) {
        run_fail(&cast->run, "%s has no size, or is on no node of this run",
                 container_id_text(grant.id).text);
        return;
    }
    cast->changes++;
    struct item *waiting = nearest_task(actor, grant.node);
    if (waiting) {
        enum nearness level = nearness(&cast->script, waiting->task, grant.node);
        cast->tasks_placed++;
        cast->node_local += level == ON_NODE;
        cast->rack_local += level == ON_RACK;
        nodes_start_container(cast->nodes, container->nodeid, grant.id, &grant.size, waiting->task->run_ms);
        append(actor, &actor->running_tasks, grant);
        drop(waiting);
        actor->ask_changed = true;
    } else if (actor->wanted > 0) {
        nodes_start_container(cast->nodes, container->nodeid, grant.id, &grant.size, RUNS_FOR_EVER);
        append(actor, &actor->held, grant);
        resource_add(&actor->held_size, &grant.size, 1);
        actor->held_count++;
        actor->wanted--;
    } else if (cast->tasks_placed > 0) {
        /* An ask that crossed a grant on its way counted that container again. */
        append(actor, &actor->releases, grant);
    } else {
        run_fail(&cast->run, "%s was not asked for", container_id_text(grant.id).text);
    }
}

static void take_exit(struct actor *actor, const Pb__ContainerStatus *status)
{
    struct container_id id = container_id_from_wire(status->container_id);
    LIST_EACH(item, &actor->held, struct item, link)
        if (container_id_equal(item->id, id))
            run_fail(&actor->cast->run, "%s ended with %d: %s", container_id_text(id).text,
                     status->exit_status, status->diagnostics);
    LIST_EACH(item, &actor->running_tasks, struct item, link) {
        if (container_id_equal(item->id, id)) {
            actor->cast->tasks_left--;
            drop(item);
        }
    }
}

static bool is_first_on_rack(const struct script *script, int64_t node)
{
    for (int64_t i = 0; i < node; i++)
        if (strcmp(script->nodes[i].rack, script->nodes[node].rack) == 0)
            return false;
    return true;
}

/* States the count for each host and rack that is or was wanted, and the total. */
static void add_asks(struct actor *actor, Pb__AllocateRequest *request, struct arena *arena)
{
    const struct script *script = &actor->cast->script;
    request->ask = ARENA_ARRAY(arena, Pb__ResourceRequest *, 2 * (size_t)script->node_count + 1);
    if (!request->ask)
        return;
    for (int64_t i = 0; i < 2 * script->node_count; i++) {
        int64_t node = i % script->node_count, count = 0;
        enum nearness level = i == node ? ON_NODE : ON_RACK;
        if (level == ON_RACK && !is_first_on_rack(script, node))
            continue;
        LIST_EACH(item, &actor->waiting_tasks, struct item, link)
            count += nearness(script, item->task, node) <= level;
        const char *place =
            level == ON_NODE ? nodes_host(actor->cast->nodes, node) : script->nodes[node].rack;
        if (count > 0 || actor->asked_at[i] > 0)
            messages_add_ask(request, &actor->spec->size, place, count, true, arena);
        actor->asked_at[i] = count;
    }
    int64_t total = actor->wanted;
    LIST_EACH(item, &actor->waiting_tasks, struct item, link)
        total++;
    messages_add_ask(request, &actor->spec->size, "*", total, true, arena);
}

static void add_releases(struct actor *actor, Pb__AllocateRequest *request, struct arena *arena)
{
    size_t count = 0;
    LIST_EACH(item, &actor->releases, struct item, link)
        count++;
    struct wire_container_id *ids = ARENA_ARRAY(arena, struct wire_container_id, count + 1);
    request->release = ARENA_ARRAY(arena, Pb__ContainerId *, count + 1);
    for (struct item *item;
         ids && request->release && (item = LIST_POP_ITEM(&actor->releases, struct item, link));) {
        request->release[request->n_release++] = wire_container_id(ids++, item->id);
        free(item);
    }
}

static void try_to_register(struct actor *actor, struct arena *arena)
{
    struct run *run = &actor->cast->run;
    struct id_text name = app_id_text(actor->id);
    const Pb__ApplicationReport *report = client_report(run, actor->client, actor->id, arena);
    if (report && report->yarn_application_state > PB__YARN_APPLICATION_STATE__RUNNING)
        run_fail(run, "%s did not start: %s", name.text, report->diagnostics);
    if (!report || !report->am_rm_token)
        return;
    actor->cast->changes++;
    actor->scheduler = run_connect(run, RM_SERVICE_SCHEDULER, report->am_rm_token);
    Pb__RegisterApplicationMasterRequest request = messages_registration();
    run_call_wait(run, actor->scheduler, name.text, "registerApplicationMaster", &request.base,
                  &pb__register_application_master_response__descriptor, arena);
}

static bool is_running(const struct actor *actor)
{
    return actor->scheduler && !actor->finished && !actor->cast->run.failure.code;
}

static void allocate(struct actor *actor, Pb__AllocateRequest *request, struct arena *arena)
{
    PB_SET(request, response_id, actor->response_id++);
    PB_SET(request, progress, 0.1F);
    const Pb__AllocateResponse *reply =
        run_call_wait(&actor->cast->run, actor->scheduler, app_id_text(actor->id).text, "allocate",
                      &request->base, &pb__allocate_response__descriptor, arena);
    for (size_t i = 0; reply && i < reply->n_allocated_containers; i++)
        take_grant(actor, reply->allocated_containers[i]);
    for (size_t i = 0; reply && i < reply->n_completed_container_statuses; i++)
        take_exit(actor, reply->completed_container_statuses[i]);
}

void actor_poll(struct actor *actor)
{
    AUTO_ARENA struct arena arena = {0};
    if (!actor->scheduler && !actor->finished)
        try_to_register(actor, &arena);
    if (!is_running(actor))
        return;
    Pb__AllocateRequest request = PB__ALLOCATE_REQUEST__INIT;
    if (actor->ask_changed)
        add_asks(actor, &request, &arena);
    actor->ask_changed = false;
    add_releases(actor, &request, &arena);
    allocate(actor, &request, &arena);
}

void actor_show_demand(struct actor *actor)
{
    AUTO_ARENA struct arena arena = {0};
    for (int count = actor->wanted > 0 ? 1 : -1; count >= 0 && is_running(actor); count--) {
        Pb__AllocateRequest request = PB__ALLOCATE_REQUEST__INIT;
        request.ask = (Pb__ResourceRequest *[1]){0};
        messages_add_ask(&request, &actor->spec->size, "*", count, false, &arena);
        if (request.n_ask > 0)
            request.ask[0]->allocation_request_id = 1;
        allocate(actor, &request, &arena);
    }
}

void actor_finish(struct actor *actor)
{
    AUTO_ARENA struct arena arena = {0};
    struct run *run = &actor->cast->run;
    struct id_text name = app_id_text(actor->id);
    Pb__ApplicationId id;
    Pb__KillApplicationRequest request = PB__KILL_APPLICATION_REQUEST__INIT;
    request.application_id = wire_app_id(&id, actor->id);
    for (int64_t deadline_ms = clock_monotonic_ms() + run->options->timeout_ms; !actor->finished;
         loop_turn(run->loop, 1)) {
        const Pb__ApplicationReport *report = client_report(run, actor->client, actor->id, &arena);
        actor->finished = !report || report->yarn_application_state == PB__YARN_APPLICATION_STATE__KILLED;
        if (clock_monotonic_ms() > deadline_ms)
            run_fail(run, "%s did not end", name.text);
        if (!actor->finished)
            run_call_wait(run, actor->client, name.text, "forceKillApplication", &request.base,
                          &pb__kill_application_response__descriptor, &arena);
    }
}
