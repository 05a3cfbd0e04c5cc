/* Containers that grow and shrink, as their AM and their node see it. */
#include "proto/token.pb-c.h"
#include "tests/support/rm_rig.h"

#define INCREASE PB__CONTAINER_UPDATE_TYPE__INCREASE_RESOURCE
#define DECREASE PB__CONTAINER_UPDATE_TYPE__DECREASE_RESOURCE
#define EXPIRY "yarn.resourcemanager.rm.container-allocation.expiry-interval-ms=10000"

static struct fake_node *node;
static struct fake_am am;
static struct container_id task;

/* A node of 8 GB runs a task of 2 GB. */
static void start(const char *setting)
{
    RM_START(EXPIRY, setting);
    node = rm_node("a", 8192, 8);
    am = rm_unmanaged();
    task = rm_run_task(&am, 2048);
}

static Pb__UpdateContainerRequest *update_of(struct container_id id, Pb__ContainerUpdateType type,
                                             int32_t version, Pb__Resource *size)
{
    Pb__UpdateContainerRequest *update = NEW(Pb__UpdateContainerRequest, update_container_request);
    update->container_id = rm_container_id(id);
    update->update_type = type;
    update->container_version = version;
    update->capability = size;
    return update;
}

static Pb__AllocateRequest *asking(Pb__UpdateContainerRequest *update)
{
    Pb__AllocateRequest *request = NEW(Pb__AllocateRequest, allocate_request);
    ADD(request, update_requests, update);
    return request;
}

static Pb__AllocateResponse *resize(Pb__ContainerUpdateType type, int32_t version, int64_t memory_mb)
{
    return rm_allocate(&am, asking(update_of(task, type, version, rm_size(memory_mb, 1))));
}

static void assert_task_is(const Pb__Container *container, int32_t version, int64_t memory_mb)
{
    const Pb__ContainerTokenIdentifier *token = wire_unpack(
        &pb__container_token_identifier__descriptor, container->container_token->identifier, &rm.arena);
    assert_container(container->id, task);
    assert_container(token->containerid, task);
    assert_int_equal(container->version, version);
    assert_int_equal(token->version, version);
    assert_int_equal(container->resource->memory, memory_mb);
    assert_int_equal(token->resource->memory, memory_mb);
    assert_true(rm_is_signed(container->container_token, token->masterkeyid));
    assert_true(token->expirytimestamp > rm.now.wall_ms);
}

static void assert_updated(const Pb__AllocateResponse *reply, Pb__ContainerUpdateType type, int32_t version,
                           int64_t memory_mb)
{
    assert_int_equal(reply->n_allocated_containers, 0);
    assert_int_equal(reply->n_updated_containers, 1);
    assert_int_equal(reply->updated_containers[0]->update_type, type);
    assert_task_is(reply->updated_containers[0]->container, version, memory_mb);
}

static void assert_pushed(const Pb__NodeHeartbeatResponse *reply, int32_t version, int64_t memory_mb)
{
    assert_int_equal(reply->n_containers_to_update, 1);
    assert_task_is(reply->containers_to_update[0], version, memory_mb);
}

static void assert_error(const Pb__AllocateResponse *reply, const char *reason, int32_t version)
{
    assert_int_equal(reply->n_update_errors, 1);
    assert_has(reply->update_errors[0]->reason, reason);
    assert_int_equal(reply->update_errors[0]->current_container_version, version);
    assert_non_null(reply->update_errors[0]->update_request);
}

static void assert_no_news(const Pb__AllocateResponse *reply)
{
    assert_int_equal(reply->n_updated_containers + reply->n_update_errors, 0);
}

static Pb__NodeHeartbeatResponse *confirm(int64_t memory_mb)
{
    Pb__Container *increased = NEW(Pb__Container, container);
    increased->id = rm_container_id(task);
    increased->resource = rm_size(memory_mb, 1);
    ADD(node->status, increased_containers, increased);
    Pb__NodeHeartbeatResponse *reply = rm_beat(node);
    node->status->n_increased_containers = 0;
    return reply;
}

static int64_t allocated_mb(void)
{
    return rm_root_queue()->allocated->memory_mb;
}

static void an_increase_that_fits_is_granted_in_the_same_call_and_lasts_once_confirmed(void **state UNUSED)
{
    start(NULL);
    rm_advance(20000); /* The first token has expired. */
    assert_updated(resize(INCREASE, 0, 4000), INCREASE, 1, 4096);
    assert_int_equal(rm_beat(node)->n_containers_to_update, 0);
    assert_int_equal(confirm(4096)->n_containers_to_update, 0);
    rm_advance(30000);
    assert_true(rm.was_quiet);
    assert_no_news(rm_allocate(&am, NULL));
    assert_int_equal(allocated_mb(), 4096);
}

static void reports_and_memory_seconds_follow_the_size(void **state UNUSED)
{
    start(NULL);
    rm_advance(10000);
    resize(INCREASE, 0, 4096);
    confirm(4096);
    rm_advance(10000);
    resize(DECREASE, 1, 1024);
    rm_advance(10000);
    const Pb__ApplicationResourceUsageReport *usage = rm_report(am.id.app)->app_resource_usage;
    assert_int_equal(usage->memory_seconds, 10 * (2048 + 4096 + 1024));
    assert_int_equal(usage->used_resources->memory, 1024);
    assert_int_equal(usage->num_used_containers, 1);

    rm_node_ends(node, task, 0);
    rm_beat(node);
    rm_advance(10000);
    assert_int_equal(rm_report(am.id.app)->app_resource_usage->memory_seconds, 10 * (2048 + 4096 + 1024));
    assert_int_equal(rm_usage(am.id.app)->containers[0]->resource->memory, 1024);
}

static void an_increase_waits_for_room_on_its_node_and_says_so(void **state UNUSED)
{
    start(NULL);
    struct container_id other = rm_run_task(&am, 6144);
    rm_node("b", 8192, 8);
    assert_no_news(resize(INCREASE, 0, 3072));
    assert_has(rm_wait(am.id.app)->sentence,
               "increase of <memory:1024, vCores:0>: the container's node has no");
    assert_no_news(resize(INCREASE, 0, 4096));
    rm_node_ends(node, other, 0);
    rm_beat(node);
    rm_advance(30000); /* The time to confirm runs only once the AM has the token. */
    assert_updated(rm_allocate(&am, NULL), INCREASE, 1, 4096);
}

static void a_decrease_replaces_an_increase_that_the_am_has_not_been_given(void **state UNUSED)
{
    for (int is_granted = 0; is_granted < 2; is_granted++) {
        start(NULL);
        struct container_id other = rm_run_task(&am, 6144);
        resize(INCREASE, 0, 4096);
        rm_node_ends(node, other, 0);
        if (is_granted)
            rm_beat(node);
        assert_updated(resize(DECREASE, 0, 1024), DECREASE, 1, 1024);
        assert_pushed(rm_beat(node), 1, 1024);
        assert_no_news(rm_allocate(&am, NULL));
        assert_int_equal(allocated_mb(), 1024);
        rm_stop(NULL);
    }
}

static void an_increase_ends_with_its_container(void **state UNUSED)
{
    start(NULL);
    rm_run_task(&am, 4096);
    resize(INCREASE, 0, 3072);
    assert_no_news(resize(INCREASE, 1, 8192));
    rm_node_ends(node, task, 0);
    rm_advance(30000);
    assert_no_news(rm_allocate(&am, NULL));
    assert_int_equal(allocated_mb(), 4096);
    assert_int_equal(rm_root_queue()->pending->memory_mb, 0);
}

static void an_unconfirmed_increase_goes_back_to_the_last_confirmed_size(void **state UNUSED)
{
    start(NULL);
    resize(INCREASE, 0, 3072);
    resize(INCREASE, 1, 8192);
    confirm(3072);
    node->is_dead = true;
    rm_advance(9999);
    assert_int_equal(allocated_mb(), 8192);
    rm_advance(1);
    assert_int_equal(allocated_mb(), 3072);
    assert_pushed(rm_beat(node), 3, 3072);
    /* The AM used the token at the last moment. */
    assert_pushed(confirm(8192), 3, 3072);
    const Pb__AllocateResponse *reply = resize(INCREASE, 2, 8192);
    assert_error(reply, "INCORRECT_CONTAINER_VERSION_ERROR", 3);
    assert_updated(reply, DECREASE, 3, 3072);
}

static void a_rollback_never_undoes_a_decrease(void **state UNUSED)
{
    start(NULL);
    resize(DECREASE, 0, 1024);
    rm_beat(node);
    resize(INCREASE, 1, 2048);
    rm_advance(10000);
    assert_updated(rm_allocate(&am, NULL), DECREASE, 3, 1024);
}

static void an_increase_that_overtakes_a_decrease_needs_no_confirmation(void **state UNUSED)
{
    start(NULL);
    resize(DECREASE, 0, 1024);
    resize(INCREASE, 1, 2048);
    assert_pushed(rm_beat(node), 1, 1024);
    rm_advance(30000);
    assert_int_equal(allocated_mb(), 2048);
}

static void with_auto_update_the_node_is_told_of_an_increase(void **state UNUSED)
{
    start("yarn.resourcemanager.auto-update.containers=true");
    assert_updated(resize(INCREASE, 0, 4096), INCREASE, 1, 4096);
    assert_pushed(rm_beat(node), 1, 4096);
    rm_advance(30000);
    assert_int_equal(allocated_mb(), 4096);
}

static void lost_replies_are_given_again(void **state UNUSED)
{
    start(NULL);
    Pb__AllocateRequest *request = asking(update_of(task, DECREASE, 0, rm_size(1024, 1)));
    ADD(request, update_requests, update_of(task, INCREASE, 0, rm_size(4096, 1)));
    for (int32_t id = am.response_id, i = 0; i < 2; i++) {
        am.response_id = id;
        const Pb__AllocateResponse *reply = rm_allocate(&am, request);
        assert_updated(reply, DECREASE, 1, 1024);
        assert_error(reply, "UPDATE_OUTSTANDING_ERROR", 0);
        assert_int_equal(reply->update_errors[0]->update_request->capability->memory, 4096);
    }
    assert_no_news(rm_allocate(&am, NULL));
    assert_pushed(rm_beat_lost(node), 1, 1024);
    assert_pushed(rm_beat(node), 1, 1024);
    assert_int_equal(rm_beat(node)->n_containers_to_update, 0);
}

static void a_node_that_registers_again_gets_the_decrease_that_it_missed(void **state UNUSED)
{
    start(NULL);
    resize(DECREASE, 0, 1024);
    rm_beat_lost(node);
    rm_node_register(node);
    rm_node_runs(node, task)->capability = rm_size(2048, 1);
    assert_pushed(rm_beat(node), 1, 1024);
}

static void a_container_may_be_resized_before_it_starts(void **state UNUSED)
{
    start(NULL);
    task = rm_grant(&am, 2048);
    resize(DECREASE, 0, 1024);
    assert_int_equal(rm_beat(node)->n_containers_to_update, 0);
    rm_node_runs(node, task);
    assert_pushed(rm_beat(node), 1, 1024);

    /* This one starts with the token of its increase, so its node reports none. */
    task = rm_grant(&am, 1024);
    resize(INCREASE, 0, 3072);
    rm_node_runs(node, task)->capability = rm_size(3072, 1);
    rm_advance(30000);
    assert_int_equal(allocated_mb(), 2048 + 1024 + 3072);
}

static void a_bad_request_gets_an_error_and_the_rest_of_the_call_counts(void **state UNUSED)
{
    start(NULL);
    rm_node("b", 4096, 16);
    struct fake_am stranger = rm_unmanaged();
    struct container_id unknown = {task.attempt, 99};
    const char *bad_size = "RESOURCE_OUTSIDE_ALLOWED_RANGE";
    const struct {
        Pb__UpdateContainerRequest *update;
        const char *reason;
        int32_t version;
    } cases[] = {
        {update_of(unknown, INCREASE, 0, rm_size(4096, 1)), "INVALID_CONTAINER_ID", -1},
        {update_of(rm_run_task(&stranger, 1024), INCREASE, 0, rm_size(2048, 1)), "INVALID_CONTAINER_ID", -1},
        {update_of(task, INCREASE, 1, rm_size(4096, 1)), "INCORRECT_CONTAINER_VERSION_ERROR", 0},
        {update_of(task, INCREASE, 0, rm_size(1 << 20, 1)), bad_size, 0},
        {update_of(task, INCREASE, 0, rm_size(2048, 9)), bad_size,
         0}, /* Only the other node has that many. */
        {update_of(task, INCREASE, 0, NULL), bad_size, 0},
        {update_of(task, DECREASE, 0, rm_size(-1, 1)), bad_size, 0},
        {update_of(task, DECREASE, 0, rm_size(1024, 2)), bad_size, 0},
        {update_of(task, PB__CONTAINER_UPDATE_TYPE__PROMOTE_EXECUTION_TYPE, 0, NULL), "opportunistic", 0},
        {update_of(task, PB__CONTAINER_UPDATE_TYPE__DEMOTE_EXECUTION_TYPE, 0, NULL), "opportunistic", 0},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        Pb__AllocateRequest *request = asking(cases[i].update);
        ADD(request, ask, rm_request("*", 1, rm_size(1024, 1)));
        const Pb__AllocateResponse *reply = rm_allocate(&am, request);
        assert_error(reply, cases[i].reason, cases[i].version);
        assert_int_equal(reply->n_updated_containers, 0);
        assert_int_equal(reply->n_allocated_containers, 1);
        rm_allocate(&am, rm_releasing(container_id_from_wire(reply->allocated_containers[0]->id)));
    }
    assert_int_equal(allocated_mb(), 2048 + 1024);
}

static void the_next_attempt_gets_a_kept_container_with_its_version(void **state UNUSED)
{
    RM_START(EXPIRY);
    node = rm_node("a", 8192, 8);
    Pb__ApplicationSubmissionContext *context = rm_submission();
    PB_SET(context, keep_containers_across_application_attempts, true);
    rm_submit(context);
    am = rm_launch();
    task = rm_run_task(&am, 2048);
    resize(INCREASE, 0, 4096);
    confirm(4096);
    assert_no_news(resize(INCREASE, 1, 8192));
    rm_am_exits(&am, 1);
    am = rm_launch();
    assert_task_is(am.registered->containers_from_previous_attempts[0], 1, 4096);
    assert_int_equal(rm_root_queue()->pending->memory_mb, 0);
    assert_updated(resize(DECREASE, 1, 1024), DECREASE, 2, 1024);
}

static void an_am_may_resize_its_own_container(void **state UNUSED)
{
    RM_START(EXPIRY);
    node = rm_node("a", 8192, 8);
    rm_submit(rm_submission());
    am = rm_launch();
    task = am.container;
    assert_updated(resize(INCREASE, 0, 2048), INCREASE, 1, 2048);
    assert_null(rm_next_start());
    rm_am_exits(&am, 1);
    assert_int_equal(rm_launch().id.number, 2);
    assert_int_equal(allocated_mb(), 1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RM_TEST(an_increase_that_fits_is_granted_in_the_same_call_and_lasts_once_confirmed),
        RM_TEST(reports_and_memory_seconds_follow_the_size),
        RM_TEST(an_increase_waits_for_room_on_its_node_and_says_so),
        RM_TEST(a_decrease_replaces_an_increase_that_the_am_has_not_been_given),
        RM_TEST(an_increase_ends_with_its_container),
        RM_TEST(an_unconfirmed_increase_goes_back_to_the_last_confirmed_size),
        RM_TEST(a_rollback_never_undoes_a_decrease),
        RM_TEST(an_increase_that_overtakes_a_decrease_needs_no_confirmation),
        RM_TEST(with_auto_update_the_node_is_told_of_an_increase),
        RM_TEST(lost_replies_are_given_again),
        RM_TEST(a_node_that_registers_again_gets_the_decrease_that_it_missed),
        RM_TEST(a_container_may_be_resized_before_it_starts),
        RM_TEST(a_bad_request_gets_an_error_and_the_rest_of_the_call_counts),
        RM_TEST(the_next_attempt_gets_a_kept_container_with_its_version),
        RM_TEST(an_am_may_resize_its_own_container),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
