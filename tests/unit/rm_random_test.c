/* Throws sensible and senseless events at the core, and checks that everything is given back in the end. */
#include <errno.h>
#include <math.h>

#include "rm/core/state.h"
#include "tests/support/dice.h"
#include "tests/support/rm_rig.h"

enum { SEEDS = 30, STEPS = 2500, NODES = 4, NODE_MB = 6144 };

#define PATIENCE "yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill=1000"

/* The seeds take these in turn, and their refreshes read the same again. */
#define SETTINGS(...)                                                                                        \
    {                                                                                                        \
        "yarn.nm.liveness-monitor.expiry-interval-ms=6000",                                                  \
            "yarn.am.liveness-monitor.expiry-interval-ms=15000",                                             \
            "yarn.resourcemanager.rm.container-allocation.expiry-interval-ms=8000",                          \
            "yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs=20",                            \
            "yarn.resourcemanager.max-completed-applications=2",                                             \
            "heddle.resourcemanager.max-finished-containers=5", __VA_ARGS__                                  \
    }
static const char *const policies[][20] = {
    SETTINGS(NULL),
    SETTINGS("root.queues=default,a", "root.default.capacity=1w", "root.a.capacity=3w",
             "root.default.user-limit-factor=-1", "root.auto-queue-creation-v2.enabled=true",
             "yarn.scheduler.capacity.maximum-am-resource-percent=1", "yarn.node-labels.enabled=true",
             "yarn.resourcemanager.scheduler.monitor.enable=true", PATIENCE),
    SETTINGS(("fair=<allocations><defaultFairSharePreemptionTimeout>0</defaultFairSharePreemptionTimeout>"
              "<queue name='a'><weight>9</weight></queue></allocations>"),
             "yarn.scheduler.fair.preemption=true", "yarn.scheduler.fair.waitTimeBeforeKill=0",
             "yarn.scheduler.fair.preemption.cluster-utilization-threshold=0", "yarn.acl.enable=true"),
};

static uint64_t dice;
static struct fake_node *nodes[NODES];
static size_t most_containers, updates;

#define ROLL(sides) dice_roll(&dice, sides)
#define PICK(array) (array)[ROLL(ARRAY_LEN(array))]

static const char *const words[] = {"", "*", "a", "b", "/default-rack", "default", "root", "vcores", "Gi"};
static const int64_t numbers[] = {0, 1, 1, 2, 3, -1, 1024, 8041, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};

/* Mostly a live attempt. */
static struct attempt_id some_attempt(void)
{
    struct app_id id = {rm.core->started.wall_ms, rm.core->last_app_number - (int32_t)ROLL(4)};
    const struct app *app = app_find(rm.core, id);
    return (struct attempt_id){id, app && ROLL(8) ? app->attempt_count : (int32_t)ROLL(3)};
}

static struct container_id some_container(void)
{
    return (struct container_id){some_attempt(), ROLL(6)};
}

static void *nonsense(const ProtobufCMessageDescriptor *type);

/* Returns the size of the value. */
static size_t fill_value(const ProtobufCFieldDescriptor *field, void *value)
{
    static const float fractions[] = {0.5F, -1, NAN, INFINITY};
    const char *word = PICK(words);
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        *(void **)value = nonsense(field->descriptor);
        return sizeof(void *);
    case PROTOBUF_C_TYPE_STRING:
        *(const char **)value = word;
        return sizeof(char *);
    case PROTOBUF_C_TYPE_BYTES:
        *(ProtobufCBinaryData *)value = (ProtobufCBinaryData){strlen(word), (uint8_t *)word};
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        *(int64_t *)value = PICK(numbers);
        return sizeof(int64_t);
    case PROTOBUF_C_TYPE_FLOAT:
        *(float *)value = PICK(fractions);
        return sizeof(float);
    default:
        *(int32_t *)value = (int32_t)PICK(numbers);
        return sizeof(int32_t);
    }
}

static void spoil(void *message, uint32_t one_in)
{
    const ProtobufCMessageDescriptor *type = ((ProtobufCMessage *)message)->descriptor;
    for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields;
         field++) {
        char *value = (char *)message + field->offset,
             *quantifier = (char *)message + field->quantifier_offset;
        if (field->label != PROTOBUF_C_LABEL_REQUIRED && ROLL(one_in) != 0)
            continue;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            size_t count = *(size_t *)quantifier = ROLL(3);
            char *item = *(char **)value = arena_array(&rm.arena, count, sizeof(ProtobufCBinaryData));
            while (count-- > 0)
                item += fill_value(field, item);
        } else {
            fill_value(field, value);
            if (field->quantifier_offset != 0)
                *(protobuf_c_boolean *)quantifier = true;
        }
    }
}

static void *nonsense(const ProtobufCMessageDescriptor *type)
{
    if (type == &pb__application_id__descriptor && ROLL(5))
        return rm_app_id(some_attempt().app);
    if (type == &pb__application_attempt_id__descriptor && ROLL(5))
        return rm_attempt_id(some_attempt());
    if (type == &pb__container_id__descriptor && ROLL(5))
        return rm_container_id(some_container());
    if (type == &pb__node_id__descriptor && ROLL(2))
        return PICK(nodes)->status->node_id;
    void *message = wire_new(type, &rm.arena);
    spoil(message, 2);
    return message;
}

static void submit(void)
{
    Pb__ApplicationSubmissionContext *context = rm_submission();
    PB_SET(context, unmanaged_am, ROLL(4) == 0);
    PB_SET(context, keep_containers_across_application_attempts, ROLL(2) == 0);
    if (rm.core->rules.tree->kind != SCHEDULER_DRF && ROLL(2))
        context->queue = ROLL(2) ? "a" : "root.b";
    spoil(context, 20);
    rm_try_submit(context);
}

static Pb__UpdateContainerRequest *some_resize(const struct container *container)
{
    Pb__UpdateContainerRequest *update = NEW(Pb__UpdateContainerRequest, update_container_request);
    update->container_id = rm_container_id(container_id_of(container));
    update->container_version = container_as_grant(rm.core, container).version;
    update->update_type =
        ROLL(2) ? PB__CONTAINER_UPDATE_TYPE__INCREASE_RESOURCE : PB__CONTAINER_UPDATE_TYPE__DECREASE_RESOURCE;
    update->capability = rm_size(1024 << ROLL(3), 1);
    return update;
}

static void act_as_master(void)
{
    struct fake_am am = {.id = some_attempt()};
    rm_call_as(am.id, "registerApplicationMaster", NULL);
    const struct app *app = app_find(rm.core, am.id.app);
    am.response_id = app && app->run ? app->run->response_id - (ROLL(8) == 0) : 0;
    Pb__AllocateRequest *request = rm_asking((int32_t)ROLL(4), 1024 << ROLL(2));
    spoil(request->ask[0], 20);
    spoil(request, 10);
    const struct container *resized = container_find(rm.core, (struct container_id){am.id, ROLL(6)});
    if (resized)
        ADD(request, update_requests, some_resize(resized));
    const Pb__AllocateResponse *reply = rm_try_allocate(&am, request);
    updates += reply ? reply->n_updated_containers : 0;
    for (size_t i = 0; reply && i < reply->n_allocated_containers; i++) {
        const Pb__Container *container = reply->allocated_containers[i];
        for (size_t n = 0; n < NODES; n++)
            if (strcmp(nodes[n]->status->node_id->host, container->nodeid->host) == 0 && ROLL(4))
                rm_node_runs(nodes[n], container_id_from_wire(container->id));
    }
}

static void act_as_node(struct fake_node *node)
{
    if (ROLL(3) == 0)
        rm_node_ends(node, some_container(), ROLL(2) ? 1 : CONTAINER_EXIT_ABORTED);
    if (ROLL(20) == 0)
        node->status->n_containersstatuses /= 2;
    rm_node_measures(node, some_container(),
                     (struct usage){.working_set_bytes = (uint64_t)PICK(numbers),
                                    .cpu_millicores = (uint32_t)PICK(numbers),
                                    .source = USAGE_BPF});
    node->status->nodehealthstatus->is_node_healthy = ROLL(30) != 0;
    node->is_dead = ROLL(10) == 0;
    if ((ROLL(8) ? rm_beat(node) : rm_beat_lost(node))->nodeaction == PB__NODE_ACTION__RESYNC)
        rm_node_register(node);
}

static void carry_out_orders(void)
{
    static const int outcomes[] = {0, 0, 0, 0, -EREMOTE, -ETIMEDOUT};
    for (int i = 0; i < 3; i++) {
        struct order *order = rm_next_start();
        if (!order)
            return;
        order->status = PICK(outcomes);
        core_order_done(rm.core, order, rm.now);
    }
}

static void step(void)
{
    uint32_t roll = ROLL(100);
    const struct core_method *method = &core_methods[ROLL(core_method_count)];
    if (roll < 4)
        submit();
    else if (roll < 30)
        act_as_master();
    else if (roll < 55)
        act_as_node(PICK(nodes));
    else if (roll < 65)
        carry_out_orders();
    else if (roll < 70)
        rm_advance(ROLL(3000));
    else
        rm_call_as(some_attempt(), method->name, nonsense(method->request));
}

static void check_accounts(void)
{
    size_t on_nodes = 0, in_apps = 0;
    LIST_EACH(node, &rm.core->nodes_by_age, struct node, in_core) {
        struct node_view view = node->sched ? scheduler_node_view(node->sched) : (struct node_view){0};
        if (rm.core->rules.tree->memory_only)
            view.allocated.amount[RESOURCE_VCORES] = 0;
        assert_true(node->was_resized || resource_fits(&view.allocated, &node->capacity));
        on_nodes += (size_t)view.container_count;
    }
    LIST_EACH(app, &rm.core->apps_by_age, struct app, in_core) {
        if (!app->run)
            continue;
        struct app_view view = scheduler_app_view(app->run->sched);
        assert_memory_equal(&app->run->allocated, &view.standing.allocated, sizeof(struct resource));
        in_apps += app->run->containers.count;
    }
    assert_int_equal(on_nodes, in_apps);
    most_containers = MAX(most_containers, in_apps);
}

static void check_all_is_given_back(void)
{
    const Pb__GetApplicationsResponse *all = rm_ok(rm_call("getApplications", NULL));
    for (size_t i = 0; i < all->n_applications; i++)
        rm_kill(app_id_from_wire(all->applications[i]->applicationid));
    rm_advance(20000);
    static const struct resource nothing;
    struct queue_view view = scheduler_queue_view(scheduler_queue_find(rm.core->scheduler, "root"));
    const struct standing *root = &view.standing;
    assert_memory_equal(&root->allocated, &nothing, sizeof(nothing));
    assert_memory_equal(&root->pending, &nothing, sizeof(nothing));
    assert_int_equal(rm_root_queue()->charged->millicores | rm_root_queue()->used->memory_mb, 0);
    assert_int_equal(rm_root_queue()->applications, 0);
    LIST_EACH(node, &rm.core->nodes_by_age, struct node, in_core)
        assert_int_equal(node->app_count, 0);
    assert_true(list_empty(&rm.core->unstarted));
}

static void no_history_breaks_the_accounts(void **state UNUSED)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        print_message("seed %d\n", (int)(dice = seed));
        rm_start(policies[seed % ARRAY_LEN(policies)]);
        rm.files = policies[seed % ARRAY_LEN(policies)];
        for (int i = 0; i < NODES; i++)
            nodes[i] = rm_node(arena_printf(&rm.arena, "%c", 'a' + i), NODE_MB, 6);
        most_containers = 0;
        for (int i = 0; i < STEPS; i++) {
            step();
            check_accounts();
        }
        assert_true(most_containers > NODES);
        check_all_is_given_back();
        rm_stop(NULL);
    }
    assert_true(updates > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RM_TEST(no_history_breaks_the_accounts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
