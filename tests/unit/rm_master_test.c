/* The ApplicationMaster protocol, and the tokens that it hands out. */
#include "proto/token.pb-c.h"
#include "rm/core/state.h"
#include "tests/support/rm_rig.h"

static void assert_same_message(const void *a, const void *b)
{
    ProtobufCBinaryData x = wire_pack(a, &rm.arena), y = wire_pack(b, &rm.arena);
    assert_int_equal(x.len, y.len);
    assert_memory_equal(x.data, y.data, x.len);
}

static void an_ask_that_fits_is_granted_in_the_same_call(void **state UNUSED)
{
    RM_START();
    struct fake_node *node = rm_node("a", 8192, 8);
    struct fake_am am = rm_unmanaged();
    Pb__AllocateRequest *request = rm_asking(2, 1100);
    PB_SET(request->ask[0], allocation_request_id, 77);
    const Pb__AllocateResponse *reply = rm_allocate(&am, request);
    assert_int_equal(reply->response_id, 1);
    assert_int_equal(reply->num_cluster_nodes, 1);
    assert_int_equal(reply->limit->memory, 4096);
    assert_int_equal(reply->limit->virtual_cores, 6);
    assert_int_equal(reply->n_allocated_containers, 2);
    assert_int_equal(reply->n_nm_tokens, 1);
    assert_true(rm_is_signed(reply->nm_tokens[0]->token, node->nm_key->key_id));

    const Pb__Container *container = reply->allocated_containers[0];
    assert_int_equal(container->resource->memory, 2048);
    assert_int_equal(container->priority->priority, 1);
    assert_int_equal(container->allocation_request_id, 77);
    assert_string_equal(container->node_http_address, "a:8042");
    assert_true(rm_is_signed(container->container_token, node->container_key->key_id));
    const Pb__ContainerTokenIdentifier *id = wire_unpack(&pb__container_token_identifier__descriptor,
                                                         container->container_token->identifier, &rm.arena);
    assert_same_message(id->containerid, container->id);
    assert_string_equal(id->nmhostaddr, "a:8041");
    assert_string_equal(id->appsubmitter, "ann");
    assert_int_equal(id->expirytimestamp, rm.now.wall_ms + 600000);
    assert_int_equal(rm_allocate(&am, rm_asking(1, 1024))->n_nm_tokens, 0);
}

static void an_ask_is_a_total_and_waits_for_room(void **state UNUSED)
{
    RM_START();
    struct fake_node *node = rm_node("a", 1024, 4);
    struct fake_am am = rm_unmanaged();
    struct container_id first = rm_run_task(&am, 1024);
    rm_allocate(&am, rm_asking(5, 1024));
    rm_allocate(&am, rm_asking(2, 1024));
    assert_int_equal(rm_root_queue()->pending->memory_mb, 2048);
    rm_node_ends(node, first, 3)->diagnostics = "three";
    rm_beat(node);
    const Pb__AllocateResponse *reply = rm_allocate(&am, NULL);
    assert_int_equal(reply->n_allocated_containers, 1);
    assert_int_equal(reply->completed_container_statuses[0]->exit_status, 3);
    assert_string_equal(reply->completed_container_statuses[0]->diagnostics, "three");
    assert_int_equal(rm_allocate(&am, rm_asking(0, 1024))->n_completed_container_statuses, 0);
    assert_int_equal(rm_root_queue()->pending->memory_mb, 0);
}

static void rounding_stops_at_the_largest_node(void **state UNUSED)
{
    RM_START();
    rm_node("a", 8000, 4);
    rm_advance(10000);
    struct fake_am am = rm_unmanaged();
    assert_int_equal(am.registered->maximumcapability->memory, 8000);
    rm_grant(&am, 7500);
    assert_int_equal(rm_root_queue()->allocated->memory_mb, 8000);
}

static void an_ask_can_be_cancelled_after_its_only_node_has_gone(void **state UNUSED)
{
    RM_START("yarn.nm.liveness-monitor.expiry-interval-ms=20000");
    rm_node("small", 2048, 4);
    rm_node("large", 8192, 4)->is_dead = true;
    struct fake_am am = rm_unmanaged();
    rm_advance(10000);
    rm_allocate(&am, rm_asking(1, 8192));
    rm_advance(10000);
    assert_int_equal(rm_root_queue()->pending->memory_mb, 8192);
    rm_allocate(&am, rm_asking(0, 8192));
    assert_int_equal(rm_root_queue()->pending->memory_mb, 0);
}

static void a_huge_ask_is_granted_over_several_events(void **state UNUSED)
{
    RM_START("yarn.scheduler.minimum-allocation-mb=1");
    rm_node("a", 25000, 25000);
    struct fake_am am = rm_unmanaged();
    size_t granted = rm_allocate(&am, rm_asking(INT32_MAX, 1))->n_allocated_containers;
    assert_in_range(granted, 1, 24999);
    rm_advance(1);
    assert_int_equal(rm_root_queue()->containers, 25000);
    for (int i = 0; i < 3; i++)
        granted += rm_allocate(&am, NULL)->n_allocated_containers;
    assert_int_equal(granted, 25000);
}

static void registration_comes_first_and_may_be_repeated_until_an_allocate(void **state UNUSED)
{
    RM_START();
    Pb__ApplicationSubmissionContext *context = rm_submission();
    PB_SET(context, unmanaged_am, true);
    struct fake_am am = {.id = {rm_submit(context), 1}};
    assert_refused(rm_try_allocate(&am, NULL), MASTER_NOT_REGISTERED, "has not registered");
    assert_refused(rm_finish(&am, 1), MASTER_NOT_REGISTERED, "has not registered");
    const Pb__RegisterApplicationMasterResponse *first =
        rm_ok(rm_call_as(am.id, "registerApplicationMaster", NULL));
    assert_string_equal(first->queue, "root.default");
    assert_same_message(first, rm_ok(rm_call_as(am.id, "registerApplicationMaster", NULL)));
    rm_allocate(&am, NULL);
    assert_refused(rm_call_as(am.id, "registerApplicationMaster", NULL), INVALID_MASTER_REQUEST,
                   "Application Master is already registered");
    am.id.number = 2;
    assert_refused(rm_try_allocate(&am, NULL), ATTEMPT_NOT_FOUND, "_000002");
}

static void a_repeated_allocate_gets_the_same_reply(void **state UNUSED)
{
    RM_START();
    rm_node("a", 8192, 8);
    struct fake_am am = rm_unmanaged(), before;
    Pb__AllocateRequest *request = rm_releasing(rm_grant(&am, 1024));
    ADD(request, ask, rm_request("*", 2, rm_size(1024, 1)));
    before = am;
    const Pb__AllocateResponse *reply = rm_allocate(&am, request);
    rm_advance(2000);
    assert_same_message(reply, rm_allocate(&before, request));
    assert_int_equal(rm_root_queue()->containers, 2);
    before.response_id = 0;
    assert_refused(rm_try_allocate(&before, NULL), INVALID_MASTER_REQUEST,
                   "expect responseId to be 2, but get 0");
}

static void allocate_ids_wrap_to_zero(void **state UNUSED)
{
    RM_START();
    rm_node("a", 8192, 8);
    struct fake_am am = rm_unmanaged();
    am.response_id = app_find(rm.core, am.id.app)->run->response_id = INT32_MAX;
    struct fake_am before = am;
    const Pb__AllocateResponse *reply = rm_allocate(&am, rm_asking(1, 1024));
    assert_int_equal(reply->response_id, 0);
    assert_same_message(reply, rm_allocate(&before, NULL));
    assert_int_equal(rm_allocate(&am, NULL)->response_id, 1);
}

static void a_refused_allocate_changes_nothing(void **state UNUSED)
{
    RM_START();
    rm_node("a", 8192, 8);
    struct fake_am am = rm_unmanaged(), other = rm_unmanaged();
    Pb__AllocateRequest *request = rm_releasing(rm_grant(&am, 1024));
    ADD(request, ask, rm_request("*", 3, rm_size(1024, 1)));
    ADD(request, ask, rm_request("*", 1, rm_size(8193, 1)));
    assert_refused(rm_try_allocate(&am, request), INVALID_RESOURCE_REQUEST, "8193");
    request->ask[1] = rm_request("*", -1, rm_size(1024, 1));
    assert_refused(rm_try_allocate(&am, request), INVALID_RESOURCE_REQUEST, "-1 containers");
    request->ask[1] = rm_request("", 1, rm_size(1024, 1));
    assert_refused(rm_try_allocate(&am, request), INVALID_RESOURCE_REQUEST, "must name a host");
    request->ask[1] = rm_request("*", 1, rm_with(rm_size(1024, 1), "fpga", 1, ""));
    assert_refused(rm_try_allocate(&am, request), INVALID_RESOURCE_REQUEST, "fpga");
    request->n_ask = 1;
    assert_refused(rm_try_allocate(&other, request), INVALID_RELEASE, "does not belong");
    request->blacklist_request = NEW(Pb__ResourceBlacklistRequest, resource_blacklist_request);
    ADD(request->blacklist_request, blacklist_additions, "*");
    assert_refused(rm_try_allocate(&am, request), INVALID_BLACKLIST_REQUEST, "*");
    request->n_scheduling_requests = 1;
    request->scheduling_requests = &(ProtobufCBinaryData){0};
    assert_refused(rm_try_allocate(&am, request), INVALID_RESOURCE_REQUEST, "placement constraints");
    assert_int_equal(rm_root_queue()->containers, 1);
    assert_int_equal(rm_allocate(&am, NULL)->n_completed_container_statuses, 0);
}

static void a_released_container_is_reported_once_and_killed(void **state UNUSED)
{
    RM_START();
    struct fake_node *node = rm_node("a", 8192, 8);
    rm_submit(rm_submission());
    struct fake_am am = rm_launch();
    struct container_id task = rm_run_task(&am, 1024);
    const Pb__AllocateResponse *reply = rm_allocate(&am, rm_releasing(task));
    assert_int_equal(reply->completed_container_statuses[0]->exit_status, CONTAINER_EXIT_ABORTED);
    assert_container(rm_beat(node)->containers_to_cleanup[0], task);
    rm_node_ends(node, task, 143);
    assert_container(rm_beat(node)->containers_to_be_removed_from_nm[0], task);
    assert_int_equal(rm_allocate(&am, rm_releasing(task))->n_completed_container_statuses, 0);
    rm_allocate(&am, rm_releasing(am.container));
    assert_int_equal(rm_root_queue()->containers, 1);
}

static void a_container_that_is_never_started_expires(void **state UNUSED)
{
    RM_START("yarn.resourcemanager.rm.container-allocation.expiry-interval-ms=5000");
    rm_node("a", 8192, 8);
    struct fake_am am = rm_unmanaged();
    rm_run_task(&am, 1024);
    rm_advance(1000);
    struct container_id idle = rm_grant(&am, 1024);
    rm_advance(4999);
    assert_int_equal(rm_root_queue()->containers, 2);
    rm_advance(1);
    const Pb__AllocateResponse *reply = rm_allocate(&am, NULL);
    assert_int_equal(reply->n_completed_container_statuses, 1);
    assert_container(reply->completed_container_statuses[0]->container_id, idle);
    assert_has(reply->completed_container_statuses[0]->diagnostics, "not started within 5000 ms");
}

static void a_blacklisted_host_gives_neither_grants_nor_headroom(void **state UNUSED)
{
    RM_START();
    rm_node("a", 4096, 8);
    rm_node("b", 2048, 8);
    struct fake_am am = rm_unmanaged();
    Pb__AllocateRequest *request = rm_asking(3, 1024);
    Pb__ResourceBlacklistRequest *blacklist = NEW(Pb__ResourceBlacklistRequest, resource_blacklist_request);
    request->blacklist_request = blacklist;
    ADD(blacklist, blacklist_additions, "a");
    const Pb__AllocateResponse *reply = rm_allocate(&am, request);
    assert_int_equal(reply->n_allocated_containers, 2);
    assert_string_equal(reply->allocated_containers[1]->nodeid->host, "b");
    assert_int_equal(reply->limit->memory, 0);

    request->n_ask = blacklist->n_blacklist_additions = 0;
    ADD(blacklist, blacklist_removals, "a");
    reply = rm_allocate(&am, request);
    assert_string_equal(reply->allocated_containers[0]->nodeid->host, "a");
    assert_int_equal(reply->limit->memory, 3072);
}

static void extra_resources_are_scheduled_in_their_units(void **state UNUSED)
{
    RM_START("yarn.resource-types=disk", "yarn.resource-types.disk.units=Mi",
             "yarn.resource-types.disk.maximum-allocation=4Gi");
    rm_node("plain", 8192, 8);
    rm_node_register(rm_node_new("rich", rm_with(rm_size(8192, 8), "disk", 2, "Gi")));
    struct fake_am am = rm_unmanaged();
    assert_string_equal(am.registered->resource_types[2]->name, "disk");
    Pb__AllocateRequest *request = rm_asking(3, 1024);
    Pb__Resource *size = rm_with(request->ask[0]->capability, "disk", 1, "Gi");
    const Pb__AllocateResponse *reply = rm_allocate(&am, request);
    assert_int_equal(reply->n_allocated_containers, 2);
    assert_string_equal(reply->allocated_containers[1]->nodeid->host, "rich");
    assert_int_equal(reply->allocated_containers[1]->resource->resource_value_map[0]->value, 1024);
    size->resource_value_map[0]->value = 5;
    assert_refused(rm_try_allocate(&am, request), INVALID_RESOURCE_REQUEST, "needs 5120 disk");
}

static void nodes_learn_a_key_before_it_signs(void **state UNUSED)
{
    RM_START("yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs=100",
             "yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs=100",
             "yarn.nm.liveness-monitor.expiry-interval-ms=10000");
    struct fake_node *node = rm_node("a", 8192, 8);
    struct fake_am am = rm_unmanaged();
    int32_t old_nm = node->nm_key->key_id, old_container = node->container_key->key_id;
    rm_advance(101000);
    assert_int_not_equal(node->nm_key->key_id, old_nm);
    assert_int_not_equal(node->container_key->key_id, old_container);
    assert_int_equal(rm_node_register(node)->nm_token_master_key->key_id, old_nm);
    const Pb__AllocateResponse *reply = rm_allocate(&am, rm_asking(1, 1024));
    assert_true(rm_is_signed(reply->nm_tokens[0]->token, old_nm));
    assert_true(rm_is_signed(reply->allocated_containers[0]->container_token, old_container));

    rm_advance(14000);
    assert_true(rm.was_quiet);
    reply = rm_allocate(&am, rm_asking(1, 1024));
    assert_int_equal(reply->n_nm_tokens, 1);
    assert_true(rm_is_signed(reply->nm_tokens[0]->token, node->nm_key->key_id));
    assert_true(rm_is_signed(reply->allocated_containers[0]->container_token, node->container_key->key_id));
}

static void an_am_gets_its_new_token_while_the_old_key_still_works(void **state UNUSED)
{
    RM_START("yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs=100",
             "yarn.am.liveness-monitor.expiry-interval-ms=10000");
    struct bulletin *bulletin = core_bulletin(rm.core);
    int32_t old = bulletin->amrm_keys[0].id;
    struct master_key key;
    rm_advance(95000);
    struct fake_am am = rm_unmanaged();
    assert_null(rm_allocate(&am, NULL)->am_rm_token);
    rm_advance(5000);
    struct fake_am before = am;
    assert_true(rm_is_signed(rm_allocate(&am, NULL)->am_rm_token, old + 1));
    assert_true(rm_is_signed(rm_allocate(&before, NULL)->am_rm_token, old + 1));
    assert_null(rm_allocate(&am, NULL)->am_rm_token);
    rm_advance(14999);
    assert_true(bulletin_amrm_key(bulletin, old, &key));
    rm_advance(1);
    assert_false(bulletin_amrm_key(bulletin, old, &key));
    assert_true(bulletin_amrm_key(bulletin, old + 1, &key));
}

static void a_roll_without_random_bytes_is_tried_again(void **state UNUSED)
{
    RM_START("yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs=5");
    struct fake_node *node = rm_node("a", 8192, 8);
    int32_t old = node->nm_key->key_id;
    rm.lacks_random_bytes = true;
    rm_advance(6000);
    assert_int_equal(node->nm_key->key_id, old);
    rm.lacks_random_bytes = false;
    rm_advance(2000);
    assert_int_equal(node->nm_key->key_id, old + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RM_TEST(an_ask_that_fits_is_granted_in_the_same_call),
        RM_TEST(an_ask_is_a_total_and_waits_for_room),
        RM_TEST(rounding_stops_at_the_largest_node),
        RM_TEST(an_ask_can_be_cancelled_after_its_only_node_has_gone),
        RM_TEST(a_huge_ask_is_granted_over_several_events),
        RM_TEST(registration_comes_first_and_may_be_repeated_until_an_allocate),
        RM_TEST(a_repeated_allocate_gets_the_same_reply),
        RM_TEST(allocate_ids_wrap_to_zero),
        RM_TEST(a_refused_allocate_changes_nothing),
        RM_TEST(a_released_container_is_reported_once_and_killed),
        RM_TEST(a_container_that_is_never_started_expires),
        RM_TEST(a_blacklisted_host_gives_neither_grants_nor_headroom),
        RM_TEST(extra_resources_are_scheduled_in_their_units),
        RM_TEST(nodes_learn_a_key_before_it_signs),
        RM_TEST(an_am_gets_its_new_token_while_the_old_key_still_works),
        RM_TEST(a_roll_without_random_bytes_is_tried_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
