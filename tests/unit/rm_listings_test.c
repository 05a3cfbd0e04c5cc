/* Listings that take several steps of the core, and the queues' counts of applications. */
#include "tests/support/rm_rig.h"

enum { MANY = 600 };

static struct app_id ids[MANY];

static void submit_many(void)
{
    for (int i = 0; i < MANY; i++) {
        Pb__ApplicationSubmissionContext *context = rm_submission_to(i % 3 ? "a" : "b");
        context->application_name = i == MANY - 1 ? "last" : "other";
        ids[i] = rm_submit(context);
    }
}

static void assert_every(Pb__ApplicationReport *const *reports, size_t count, size_t step)
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(reports[i]->applicationid->id, ids[i * step].number);
}

static void the_parts_of_a_listing_add_up(void **state UNUSED)
{
    RM_START(RM_TWO_QUEUES);
    submit_many();
    Pb__GetApplicationsRequest filter = PB__GET_APPLICATIONS_REQUEST__INIT;
    const Pb__GetApplicationsResponse *reply = rm_ok(rm_call("getApplications", &filter));
    assert_int_equal(reply->n_applications, MANY);
    assert_every(reply->applications, MANY, 1);
    assert_true(rm.parts > 10);

    PB_SET(&filter, limit, 50);
    assert_int_equal(((Pb__GetApplicationsResponse *)rm_call("getApplications", &filter))->n_applications,
                     50);
    filter.name = "last";
    assert_int_equal(((Pb__GetApplicationsResponse *)rm_call("getApplications", &filter))->n_applications, 1);
    assert_true(rm.parts > 1); /* Passing over applications is bounded too. */

    Pb__GetQueueInfoRequest request = PB__GET_QUEUE_INFO_REQUEST__INIT;
    request.queuename = "b";
    PB_SET(&request, includeapplications, true);
    const Pb__QueueInfo *info = ((Pb__GetQueueInfoResponse *)rm_call("getQueueInfo", &request))->queueinfo;
    assert_string_equal(info->queuepath, "root.b");
    assert_float_equal(info->capacity, 0.5, 0.001);
    assert_int_equal(info->n_applications, MANY / 3);
    assert_every(info->applications, MANY / 3, 3);
}

static void forget_the_first_half_and_submit(void)
{
    rm.between_parts = NULL;
    for (int i = 0; i <= MANY / 2; i++)
        rm_kill(ids[i]);
    rm_submit(rm_submission_to("a"));
}

static void a_listing_goes_on_when_its_place_is_forgotten_and_ends_where_it_would_have(void **state UNUSED)
{
    RM_START(RM_TWO_QUEUES, "yarn.resourcemanager.max-completed-applications=1");
    submit_many();
    rm.between_parts = forget_the_first_half_and_submit;
    const Pb__GetApplicationsResponse *reply = rm_ok(rm_call("getApplications", NULL));
    assert_in_range(reply->n_applications, MANY / 2 + 1, MANY - 1);
    size_t early = reply->n_applications - MANY / 2;
    assert_every(reply->applications, early, 1);
    for (size_t i = 0; i < MANY / 2; i++)
        assert_int_equal(reply->applications[early + i]->applicationid->id, ids[MANY / 2 + i].number);
}

static void a_look_up_in_the_middle_of_a_listing_loses_and_repeats_nothing(void **state UNUSED)
{
    RM_START(RM_TWO_QUEUES, "yarn.acl.enable=true", "yarn.admin.acl= ops", "root.acl_administer_queue= ");
    for (int i = 0; i < 100; i++) {
        rm.user = i < 40 ? "ann" : "bob";
        ids[i] = rm_submit(rm_submission_to("a"));
    }
    rm.user = "ann";
    rm.group = "ops";
    rm.lookups = 0;
    Pb__GetApplicationsRequest filter = PB__GET_APPLICATIONS_REQUEST__INIT;
    PB_SET(&filter, scope, PB__APPLICATIONS_REQUEST_SCOPE__VIEWABLE);
    const Pb__GetApplicationsResponse *reply = rm_ok(rm_call("getApplications", &filter));
    assert_int_equal(rm.lookups, 1);
    assert_int_equal(reply->n_applications, 100);
    assert_every(reply->applications, 100, 1);
}

static void many_nodes_are_listed_in_parts_and_all_expire(void **state UNUSED)
{
    enum { NODES = 1500 };
    RM_START("yarn.nm.liveness-monitor.expiry-interval-ms=20000");
    for (int i = 0; i < NODES; i++)
        rm_node(arena_printf(&rm.arena, "n%d", i), 1024, 1)->is_dead = i > 0;
    const Pb__GetClusterNodesResponse *reply = rm_ok(rm_call("getClusterNodes", NULL));
    assert_true(rm.parts > 10);
    assert_int_equal(reply->n_nodereports, NODES);
    for (int i = 0; i < NODES; i++)
        assert_string_equal(reply->nodereports[i]->nodeid->host, arena_printf(&rm.arena, "n%d", i));

    for (int is_due = 0; is_due < 2; is_due++) {
        rm_advance(is_due ? 100 : 19999);
        const Pb__GetClusterMetricsResponse *metrics = rm_ok(rm_call("getClusterMetrics", NULL));
        assert_int_equal(metrics->cluster_metrics->num_lost_nms, is_due ? NODES - 1 : 0);
    }
}

static void an_am_hears_of_many_lost_nodes_in_parts(void **state UNUSED)
{
    enum { NODES = 1200 };
    RM_START("yarn.nm.liveness-monitor.expiry-interval-ms=5000");
    for (int i = 0; i < NODES; i++)
        rm_node(arena_printf(&rm.arena, "%d", i), 1024, 1)->is_dead = true;
    struct fake_am am = rm_unmanaged();
    rm_advance(6000);
    Pb__NodeState known[NODES] = {0};
    const char *returned = NULL;
    const Pb__AllocateResponse *reply;
    while ((reply = rm_allocate(&am, NULL))->n_updated_nodes > 0) {
        assert_true(reply->n_updated_nodes < NODES / 2);
        for (size_t i = 0; i < reply->n_updated_nodes; i++) {
            const Pb__NodeReport *report = reply->updated_nodes[i];
            Pb__NodeState *slot = &known[strtol(report->nodeid->host, NULL, 10)];
            assert_int_not_equal(*slot, report->node_state);
            *slot = report->node_state;
        }
        am.response_id--;
        assert_int_equal(rm_allocate(&am, NULL)->n_updated_nodes, reply->n_updated_nodes);
        /* The node at which the next reply would go on changes again. */
        if (!returned)
            rm_node_register(
                rm_node_at(returned = reply->updated_nodes[reply->n_updated_nodes - 1]->nodeid->host));
    }
    for (int i = 0; i < NODES; i++)
        assert_int_equal(known[i], returned && i == strtol(returned, NULL, 10) ? PB__NODE_STATE__NS_RUNNING
                                                                               : PB__NODE_STATE__NS_LOST);
}

/* Submitted, completed, killed and failed. */
static const char *counts_of(char *queue)
{
    Pb__GetQueueInfoRequest request = PB__GET_QUEUE_INFO_REQUEST__INIT;
    request.queuename = queue;
    const Pb__GetQueueInfoResponse *reply = rm_ok(rm_call("getQueueInfo", &request));
    const Pb__QueueStatistics *counts = reply->queueinfo->queuestatistics;
    return arena_printf(&rm.arena, "%d %d %d %d", (int)counts->numappssubmitted,
                        (int)counts->numappscompleted, (int)counts->numappskilled,
                        (int)counts->numappsfailed);
}

static void a_queue_counts_its_applications_for_as_long_as_it_exists(void **state UNUSED)
{
    RM_START(RM_TWO_QUEUES, "yarn.resourcemanager.max-completed-applications=1");
    rm_node("n", 8192, 8);
    /* As in YARN, one whose AM says that it has failed is complete. */
    struct fake_am am = rm_unmanaged_in("a");
    rm_finish(&am, PB__FINAL_APPLICATION_STATUS__APP_FAILED);
    rm_kill(rm_unmanaged_in("a").id.app);
    Pb__FailApplicationAttemptRequest fail = PB__FAIL_APPLICATION_ATTEMPT_REQUEST__INIT;
    fail.application_attempt_id = rm_attempt_id(rm_unmanaged_in("b").id);
    rm_ok(rm_call("failApplicationAttempt", &fail));
    rm_unmanaged_in("a");
    assert_null(rm_try_submit(rm_submission_to("root")));
    assert_string_equal(counts_of("b"), "1 0 0 1");

    RM_EDIT("root.queues=a,b", "root.a.capacity=100", "root.b.capacity=0", "root.b.state=STOPPED");
    rm_ok(rm_call("refreshQueues", NULL));
    RM_EDIT("root.queues=a", "root.a.capacity=100");
    rm_ok(rm_call("refreshQueues", NULL));
    RM_EDIT(RM_TWO_QUEUES);
    rm_ok(rm_call("refreshQueues", NULL));
    assert_string_equal(counts_of("a"), "3 1 1 0");
    assert_string_equal(counts_of("b"), "0 0 0 0");
    assert_string_equal(counts_of("root"), "4 1 1 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RM_TEST(the_parts_of_a_listing_add_up),
        RM_TEST(a_listing_goes_on_when_its_place_is_forgotten_and_ends_where_it_would_have),
        RM_TEST(a_look_up_in_the_middle_of_a_listing_loses_and_repeats_nothing),
        RM_TEST(many_nodes_are_listed_in_parts_and_all_expire),
        RM_TEST(an_am_hears_of_many_lost_nodes_in_parts),
        RM_TEST(a_queue_counts_its_applications_for_as_long_as_it_exists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
