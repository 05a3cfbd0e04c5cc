/* Reports, measured usage, and what is kept of the past. */
#include "tests/support/rm_rig.h"

#define MIB (UINT64_C(1) << 20)

static const struct usage greedy = {.cpu_ns = 5000,
                                    .memory_bytes = 1600 * MIB,
                                    .peak_memory_bytes = 1700 * MIB,
                                    .working_set_bytes = 1500 * MIB,
                                    .cpu_millicores = 2500,
                                    .source = USAGE_BPF};

/* The numbers of the applications that are selected, such as "13". Resets the filter. */
static const char *listed(Pb__GetApplicationsRequest *filter)
{
    const Pb__GetApplicationsResponse *reply = rm_ok(rm_call("getApplications", filter));
    char *numbers = ARENA_ARRAY(&rm.arena, char, reply->n_applications + 1);
    for (size_t i = 0; i < reply->n_applications; i++)
        numbers[i] = (char)('0' + reply->applications[i]->applicationid->id);
    pb__get_applications_request__init(filter);
    return numbers;
}

static void applications_are_filtered(void **state UNUSED)
{
    RM_START();
    Pb__ApplicationSubmissionContext *context = rm_submission();
    context->applicationtype = "SPARK";
    context->application_name = "pi";
    ADD(context, applicationtags, "night");
    rm_submit(context);
    rm_advance(1000);
    rm_unmanaged();
    rm.user = "bob";
    rm_kill(rm_submit(rm_submission()));

    Pb__GetApplicationsRequest filter = PB__GET_APPLICATIONS_REQUEST__INIT;
    assert_string_equal(listed(&filter), "123");
    ADD(&filter, application_types, "spark");
    assert_string_equal(listed(&filter), "1");
    ADD(&filter, applicationtags, "night");
    assert_string_equal(listed(&filter), "1");
    filter.name = "pi";
    assert_string_equal(listed(&filter), "1");
    ADD(&filter, users, "ann");
    assert_string_equal(listed(&filter), "12");
    ADD(&filter, queues, "default");
    assert_string_equal(listed(&filter), "123");
    ADD(&filter, queues, "other");
    assert_string_equal(listed(&filter), "");
    PB_SET(&filter, scope, PB__APPLICATIONS_REQUEST_SCOPE__OWN);
    assert_string_equal(listed(&filter), "3");
    PB_SET(&filter, limit, 2);
    assert_string_equal(listed(&filter), "12");
    PB_SET(&filter, start_begin, rm.now.wall_ms);
    assert_string_equal(listed(&filter), "23");
    PB_SET(&filter, finish_begin, 1);
    assert_string_equal(listed(&filter), "3");
    filter.application_states = &(Pb__YarnApplicationState){PB__YARN_APPLICATION_STATE__RUNNING};
    filter.n_application_states = 1;
    assert_string_equal(listed(&filter), "2");
}

static void a_report_has_the_ams_address_progress_and_resource_seconds(void **state UNUSED)
{
    RM_START();
    rm_node("a", 4096, 4);
    struct app_id id = rm_submit(rm_submission());
    assert_true(rm_report(id)->has_final_application_status);
    struct fake_am am = rm_launch();
    Pb__RegisterApplicationMasterRequest hello = PB__REGISTER_APPLICATION_MASTER_REQUEST__INIT;
    hello.host = "a";
    hello.tracking_url = "a:4040";
    PB_SET(&hello, rpc_port, 99);
    rm_ok(rm_call_as(am.id, "registerApplicationMaster", &hello));
    rm_advance(10000);
    rm_run_task(&am, 2048);
    Pb__AllocateRequest *request = NEW(Pb__AllocateRequest, allocate_request);
    PB_SET(request, progress, 0.25F);
    rm_allocate(&am, request);
    rm_advance(10000);

    const Pb__ApplicationReport *report = rm_report(id);
    assert_string_equal(report->host, "a");
    assert_int_equal(report->rpc_port, 99);
    assert_string_equal(report->trackingurl, "http://a:4040");
    assert_float_equal(report->progress, 0.25, 0);
    assert_float_equal(report->app_resource_usage->cluster_usage_percentage, 75, 0);
    assert_int_equal(report->app_resource_usage->memory_seconds, 20 * 1024 + 10 * 2048);
    assert_int_equal(report->app_resource_usage->n_application_preempted_resource_usage_map, 2);
    rm_kill(id);
    rm_advance(10000);
    assert_int_equal(rm_report(id)->app_resource_usage->vcore_seconds, 30);
}

static void attempts_containers_nodes_and_queues_are_listed(void **state UNUSED)
{
    RM_START();
    rm_node("a", 4096, 4);
    rm_submit(rm_submission());
    struct fake_am am = rm_launch();
    rm_am_exits(&am, 9);
    am = rm_launch();
    struct container_id task = rm_run_task(&am, 1024);

    Pb__GetApplicationAttemptsRequest of_app = PB__GET_APPLICATION_ATTEMPTS_REQUEST__INIT;
    of_app.application_id = rm_app_id(am.id.app);
    const Pb__GetApplicationAttemptsResponse *attempts = rm_ok(rm_call("getApplicationAttempts", &of_app));
    assert_int_equal(attempts->n_application_attempts, 2);
    assert_has(attempts->application_attempts[0]->diagnostics, "exitCode: 9");
    assert_container(attempts->application_attempts[1]->am_container_id, am.container);

    Pb__GetContainersRequest of_attempt = PB__GET_CONTAINERS_REQUEST__INIT;
    of_attempt.application_attempt_id = rm_attempt_id(am.id);
    const Pb__GetContainersResponse *containers = rm_ok(rm_call("getContainers", &of_attempt));
    assert_int_equal(containers->n_containers, 2);
    assert_container(containers->containers[1]->container_id, task);
    Pb__GetContainerReportRequest of_container = PB__GET_CONTAINER_REPORT_REQUEST__INIT;
    of_container.container_id = rm_container_id((struct container_id){am.id, 9});
    assert_refused(rm_call("getContainerReport", &of_container), CONTAINER_NOT_FOUND, "_02_000009");

    Pb__GetClusterNodesRequest in_state = PB__GET_CLUSTER_NODES_REQUEST__INIT;
    const Pb__GetClusterNodesResponse *nodes = rm_ok(rm_call("getClusterNodes", &in_state));
    assert_int_equal(nodes->nodereports[0]->used->memory, 2048);
    assert_int_equal(nodes->nodereports[0]->numcontainers, 2);
    in_state.nodestates = &(Pb__NodeState){PB__NODE_STATE__NS_LOST};
    in_state.n_nodestates = 1;
    nodes = rm_ok(rm_call("getClusterNodes", &in_state));
    assert_int_equal(nodes->n_nodereports, 0);

    Pb__GetQueueInfoRequest of_queue = PB__GET_QUEUE_INFO_REQUEST__INIT;
    of_queue.queuename = "root";
    PB_SET(&of_queue, includechildqueues, true);
    PB_SET(&of_queue, includeapplications, true);
    const Pb__GetQueueInfoResponse *queue = rm_ok(rm_call("getQueueInfo", &of_queue));
    assert_int_equal(queue->queueinfo->n_applications, 1);
    assert_float_equal(queue->queueinfo->childqueues[0]->currentcapacity, 0.5, 0);
}

static void usage_is_charged_until_it_goes_stale(void **state UNUSED)
{
    RM_START();
    struct fake_node *node = rm_node("a", 4096, 4);
    struct fake_am am = rm_unmanaged();
    rm_node_measures(node, rm_run_task(&am, 1024), greedy);
    rm_beat(node);
    assert_true(rm.was_quiet);
    const Pb__QueueUsage *queue = rm_root_queue();
    assert_int_equal(queue->allocated->millicores, 1000);
    assert_int_equal(queue->charged->millicores, 2500);
    assert_int_equal(queue->charged->memory_mb, 1500);
    node->is_dead = true;
    rm_advance(3000);
    assert_int_equal(rm_root_queue()->charged->millicores, 1000);
    assert_int_equal(rm_usage(am.id.app)->containers[0]->usage->cpu_ns, 5000);
    rm_beat(node);
    assert_int_equal(rm_root_queue()->charged->millicores, 2500);
}

/* Two applications hold the same allocation, and the older uses more. Then there is room for one more. */
static bool older_wins_the_next_grant(void)
{
    struct fake_node *node = rm_node("a", 2048, 4);
    struct fake_am older = rm_unmanaged(), newer = rm_unmanaged();
    rm_node_measures(node, rm_run_task(&older, 1024), greedy);
    rm_run_task(&newer, 1024);
    rm_allocate(&older, rm_asking(1, 1024));
    rm_allocate(&newer, rm_asking(1, 1024));
    rm_node("b", 1024, 1);
    assert_int_equal(rm_root_queue()->containers, 3);
    return rm_allocate(&older, NULL)->n_allocated_containers == 1;
}

static void use_beyond_an_allocation_costs_the_next_grant(void **state UNUSED)
{
    RM_START();
    assert_false(older_wins_the_next_grant());
}

static void charging_for_use_can_be_turned_off(void **state UNUSED)
{
    RM_START("heddle.scheduler.charge=allocated");
    assert_true(older_wins_the_next_grant());
    assert_int_equal(rm_root_queue()->used->millicores, 2500);
}

static void the_last_measurement_of_a_killed_container_is_kept(void **state UNUSED)
{
    RM_START();
    struct fake_node *node = rm_node_new("a", rm_size(4096, 4));
    node->registration->features = NEW(Pb__NodeFeatures, node_features);
    node->registration->features->io = "io_uring";
    rm_node_register(node);
    struct fake_am am = rm_unmanaged();
    struct container_id task = rm_run_task(&am, 1024);
    rm_allocate(&am, rm_releasing(rm_grant(&am, 1024)));
    rm_kill(am.id.app);
    rm_node_ends(node, task, 143)->usage = wire_usage(NEW(Pb__ContainerUsage, container_usage), &greedy);
    rm_beat(node);
    const Pb__GetUsageResponse *usage = rm_ok(rm_usage(am.id.app));
    assert_int_equal(usage->n_containers, 1);
    assert_true(usage->containers[0]->finished);
    assert_int_equal(usage->containers[0]->usage->peak_memory_bytes, 1700 * MIB);
}

static void dropped_containers_still_count_in_the_totals(void **state UNUSED)
{
    RM_START("heddle.resourcemanager.max-finished-containers=2");
    struct fake_node *node = rm_node("a", 4096, 4);
    struct fake_am am = rm_unmanaged();
    for (int i = 0; i < 5; i++) {
        rm_node_ends(node, rm_grant(&am, 1024), 0)->usage =
            wire_usage(NEW(Pb__ContainerUsage, container_usage), &greedy);
        rm_beat(node);
    }
    const Pb__GetUsageResponse *usage = rm_ok(rm_usage(am.id.app));
    assert_int_equal(usage->n_containers, 2);
    assert_int_equal(usage->containers[0]->container_id->id, 4);
    assert_int_equal(usage->omitted_containers, 3);
    assert_int_equal(usage->omitted_cpu_ns, 15000);
}

static void only_the_newest_finished_applications_are_kept(void **state UNUSED)
{
    RM_START("yarn.resourcemanager.max-completed-applications=2");
    rm_unmanaged();
    for (int i = 0; i < 4; i++)
        rm_kill(rm_submit(rm_submission()));
    assert_string_equal(listed(&(Pb__GetApplicationsRequest)PB__GET_APPLICATIONS_REQUEST__INIT), "145");
}

static void long_diagnostics_keep_their_end(void **state UNUSED)
{
    RM_START("yarn.app.attempt.diagnostics.limit.kc=1");
    Pb__KillApplicationRequest request = PB__KILL_APPLICATION_REQUEST__INIT;
    struct app_id id = rm_submit(rm_submission());
    request.application_id = rm_app_id(id);
    request.diagnostics = arena_printf(&rm.arena, "%5000s", "the cause");
    rm_ok(rm_call("forceKillApplication", &request));
    assert_string_equal(rm_report(id)->diagnostics, arena_printf(&rm.arena, "...%1024s", "the cause"));
}

static void beyond_its_budget_usage_is_read_from_every_few_heartbeats(void **state UNUSED)
{
    RM_START("heddle.resourcemanager.max-usage-reports-per-second=1");
    struct fake_node *node = rm_node("a", 8192, 8);
    struct fake_am am = rm_unmanaged();
    struct container_id first = rm_run_task(&am, 1024), others[] = {rm_grant(&am, 1024), rm_grant(&am, 1024)};
    struct usage usage = greedy;
    for (size_t ended = 0; ended <= ARRAY_LEN(others); ended++) {
        size_t read = 0;
        for (int beat = 0; beat < 6; beat++) {
            usage.cpu_ns++;
            rm_node_measures(node, first, usage);
            rm_beat(node);
            const Pb__ContainerUsage *shown = rm_usage(am.id.app)->containers[0]->usage;
            read += shown && shown->cpu_ns == usage.cpu_ns;
        }
        assert_int_equal(read, 6 / (3 - ended));
        if (ended < ARRAY_LEN(others))
            rm_allocate(&am, rm_releasing(others[ended]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RM_TEST(applications_are_filtered),
        RM_TEST(a_report_has_the_ams_address_progress_and_resource_seconds),
        RM_TEST(attempts_containers_nodes_and_queues_are_listed),
        RM_TEST(usage_is_charged_until_it_goes_stale),
        RM_TEST(use_beyond_an_allocation_costs_the_next_grant),
        RM_TEST(charging_for_use_can_be_turned_off),
        RM_TEST(the_last_measurement_of_a_killed_container_is_kept),
        RM_TEST(dropped_containers_still_count_in_the_totals),
        RM_TEST(only_the_newest_finished_applications_are_kept),
        RM_TEST(beyond_its_budget_usage_is_read_from_every_few_heartbeats),
        RM_TEST(long_diagnostics_keep_their_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
