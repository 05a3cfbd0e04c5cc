/* The core's administration: refreshes, decommissioning, sizes, labels and moves. */
#include "common/ids.h"
#include "tests/support/rm_rig.h"

#define STATE(name) PB__NODE_STATE__NS_##name
#define LABELLED                                                                                             \
    "yarn.node-labels.enabled=true", RM_TWO_QUEUES, "root.a.accessible-node-labels=gpu",                     \
        "root.b.accessible-node-labels=other", "root.accessible-node-labels.gpu.capacity=100",               \
        "root.a.accessible-node-labels.gpu.capacity=100"

static Pb__NodeReport *first_node(void)
{
    return ((Pb__GetClusterNodesResponse *)rm_ok(rm_call("getClusterNodes", NULL)))->nodereports[0];
}

/* Refreshes with one list, whose file has that suffix and text. A `timeout_s` of zero is not graceful. */
static void *refresh_nodes(const char *list, const char *suffix, const char *text, int32_t timeout_s)
{
    char *path = arena_printf(&rm.arena, "/tmp/heddle-hosts-XXXXXX%s", suffix);
    AUTO_CLOSE int fd = mkstemps(path, (int)strlen(suffix));
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    Pb__Admin__RefreshNodesRequest request = PB__ADMIN__REFRESH_NODES_REQUEST__INIT;
    if (timeout_s != 0) {
        PB_SET(&request, decommissiontype, PB__ADMIN__DECOMMISSION_TYPE__GRACEFUL);
        PB_SET(&request, decommissiontimeout, timeout_s);
    }
    RM_EDIT(arena_printf(&rm.arena, "yarn.resourcemanager.nodes.%s-path=%s", list, path));
    void *reply = rm_call("refreshNodes", &request);
    rm.files = NULL;
    unlink(path);
    return reply;
}

static void *move(struct app_id id, const char *queue)
{
    Pb__MoveApplicationAcrossQueuesRequest request = PB__MOVE_APPLICATION_ACROSS_QUEUES_REQUEST__INIT;
    request.application_id = rm_app_id(id);
    request.target_queue = (char *)queue;
    return rm_call("moveApplicationAcrossQueues", &request);
}

static void *add_label(const char *name)
{
    Pb__Admin__AddToClusterNodeLabelsRequest request = PB__ADMIN__ADD_TO_CLUSTER_NODE_LABELS_REQUEST__INIT;
    ADD(&request, deprecatednodelabels, (char *)name);
    return rm_call("addToClusterNodeLabels", &request);
}

static void *remove_label(const char *name)
{
    Pb__Admin__RemoveFromClusterNodeLabelsRequest request =
        PB__ADMIN__REMOVE_FROM_CLUSTER_NODE_LABELS_REQUEST__INIT;
    ADD(&request, nodelabels, (char *)name);
    return rm_call("removeFromClusterNodeLabels", &request);
}

static void *label_host(const char *host, const char *name)
{
    Pb__Admin__ReplaceLabelsOnNodeRequest request = PB__ADMIN__REPLACE_LABELS_ON_NODE_REQUEST__INIT;
    Pb__NodeIdToLabels *entry = NEW(Pb__NodeIdToLabels, node_id_to_labels);
    entry->nodeid = wire_node_id(NEW(Pb__NodeId, node_id), host, 0);
    ADD(entry, nodelabels, (char *)name);
    ADD(&request, nodetolabels, entry);
    return rm_call("replaceLabelsOnNodes", &request);
}

static Pb__AllocateRequest *asking_for(const char *label)
{
    Pb__AllocateRequest *request = rm_asking(1, 1024);
    request->ask[0]->node_label_expression = (char *)label;
    return request;
}

static void a_bad_refresh_leaves_the_tree_and_a_good_one_takes_effect(void **state UNUSED)
{
    RM_START(RM_TWO_QUEUES, "root.a.maximum-capacity=50", "root.a.user-limit-factor=9");
    rm_node("n", 8192, 8);
    struct fake_am am = rm_unmanaged_in("a");
    assert_int_equal(rm_allocate(&am, rm_asking(8, 1024))->n_allocated_containers, 4);
    assert_has(rm_wait(am.id.app)->key, "root.a.maximum-capacity");

    RM_EDIT("root.queues=a,b", "root.a.capacity=70", "root.b.capacity=50");
    assert_refused(rm_call("refreshQueues", NULL), YARN, "nothing has changed");
    RM_EDIT("root.queues=b", "root.b.capacity=100");
    assert_refused(rm_call("refreshQueues", NULL), YARN, "root.a");
    assert_int_equal(rm_allocate(&am, NULL)->n_allocated_containers, 0);

    RM_EDIT(RM_TWO_QUEUES, "root.a.user-limit-factor=9", "root.a.state=STOPPED");
    rm_ok(rm_call("refreshQueues", NULL));
    assert_int_equal(rm_allocate(&am, NULL)->n_allocated_containers, 4);
    assert_string_equal(((Pb__GetQueuesResponse *)rm_call("getQueues", NULL))->queues[1]->state, "DRAINING");
}

static void only_administrators_reach_any_call_of_the_port(void **state UNUSED)
{
    RM_START("yarn.admin.acl=boss ops");
    Pb__Admin__GetGroupsForUserRequest groups = PB__ADMIN__GET_GROUPS_FOR_USER_REQUEST__INIT;
    groups.user = "bo";
    for (const struct core_method *method = core_methods; method < core_methods + core_method_count; method++)
        if (strstr(method->protocol, "Administration"))
            assert_refused(rm_call(method->name, method->request == groups.base.descriptor ? &groups : NULL),
                           ACCESS_CONTROL, "yarn.admin.acl");
    assert_int_equal(rm.lookups, 1);
    rm.user = "cy";
    rm.group = "ops";
    const Pb__Admin__GetGroupsForUserResponse *reply = rm_ok(rm_call("getGroupsForUser", &groups));
    assert_string_equal(reply->groups[0], "ops");
    RM_EDIT("yarn.admin.acl=ann");
    rm_ok(rm_call("refreshAdminAcls", NULL));
    assert_refused(rm_call("refreshAdminAcls", NULL), ACCESS_CONTROL, "User cy");
}

static void an_excluded_node_is_shut_down_and_kept_out(void **state UNUSED)
{
    RM_START();
    struct fake_node *node = rm_node("a", 4096, 4);
    struct fake_am am = rm_unmanaged();
    rm_run_task(&am, 1024);
    assert_refused(refresh_nodes("exclude", ".xml", "<hosts><host/></hosts>", 0), YARN,
                   ":1: a <host> has no");
    rm_ok(refresh_nodes("exclude", "", "# a\nb A # c\r\n", 0));
    assert_int_equal(first_node()->node_state, STATE(DECOMMISSIONED));
    assert_has(rm_allocate(&am, NULL)->completed_container_statuses[0]->diagnostics, "decommissioned");
    assert_int_equal(rm_beat_lost(node)->nodeaction, PB__NODE_ACTION__SHUTDOWN);
    assert_has(rm_node_register(node)->diagnostics_message, "exclude list");
    rm_ok(refresh_nodes("include", "", "c", 0));
    assert_has(rm_node_register(node)->diagnostics_message, "include list");
    assert_int_equal(rm_node_register(rm_node_new("c", rm_size(4096, 4)))->nodeaction,
                     PB__NODE_ACTION__NORMAL);
}

static void a_leaving_node_waits_for_a_container_that_was_just_granted(void **state UNUSED)
{
    RM_START();
    struct fake_am am = rm_unmanaged();
    rm_allocate(&am, rm_asking(1, 1024));
    rm_node("a", 4096, 4);
    rm_ok(refresh_nodes("exclude", "", "a", -1));
    rm_advance(100000);
    const Pb__AllocateResponse *reply = rm_allocate(&am, rm_asking(1, 2048));
    assert_int_equal(reply->n_allocated_containers, 1);
    assert_int_equal(reply->allocated_containers[0]->resource->memory, 1024);
    assert_int_equal(reply->updated_nodes[0]->node_update_type, PB__NODE_UPDATE_TYPE__NODE_DECOMMISSIONING);
    assert_int_equal(first_node()->node_state, STATE(DECOMMISSIONING));
    rm_kill(am.id.app);
    rm_advance(1);
    assert_int_equal(first_node()->node_state, STATE(DECOMMISSIONED));
}

static void a_leaving_node_can_return_and_has_a_time_limit(void **state UNUSED)
{
    RM_START();
    struct fake_node *node = rm_node("a", 4096, 4);
    struct fake_am am = rm_unmanaged();
    rm_run_task(&am, 1024);
    rm_ok(refresh_nodes("exclude", "", "a", 10));
    assert_int_equal(rm_allocate(&am, rm_asking(1, 2048))->n_allocated_containers, 0);
    rm_ok(refresh_nodes("exclude", "", "", 10));
    assert_int_equal(rm_allocate(&am, NULL)->n_allocated_containers, 1);
    rm_advance(20000);

    rm_ok(refresh_nodes("exclude", ".xml",
                        "<hosts><host><name>z, a</name><timeout>30</timeout></host></hosts>", 5));
    rm_advance(29000);
    assert_int_equal(first_node()->node_state, STATE(DECOMMISSIONING));
    node->is_dead = true;
    rm_advance(1000);
    assert_int_equal(first_node()->node_state, STATE(DECOMMISSIONED));
    assert_int_equal(rm_allocate(&am, NULL)->n_completed_container_statuses, 2);
}

static void a_shrunk_node_loses_its_newest_container_after_the_timeout(void **state UNUSED)
{
    RM_START();
    struct fake_node *node = rm_node("a", 4096, 4);
    struct fake_am am = rm_unmanaged();
    rm_run_task(&am, 2048);
    rm_advance(1000);
    struct container_id newest = rm_run_task(&am, 2048);
    Pb__Admin__UpdateNodeResourceRequest request = PB__ADMIN__UPDATE_NODE_RESOURCE_REQUEST__INIT;
    Pb__Admin__NodeResourceMap *change = NEW(Pb__Admin__NodeResourceMap, admin__node_resource_map);
    change->resource_option = NEW(Pb__Admin__ResourceOption, admin__resource_option);
    change->resource_option->resource = rm_size(3072, 4);
    PB_SET(change->resource_option, over_commit_timeout, 5000);
    ADD(&request, node_resource_map, change);
    assert_refused(rm_call("updateNodeResource", &request), YARN, "no active node");
    change->node_id = node->registration->node_id;
    rm_ok(rm_call("updateNodeResource", &request));
    assert_int_equal(rm_beat(node)->resource->memory, 3072);
    rm_advance(4000);
    assert_int_equal(rm_allocate(&am, NULL)->n_completed_container_statuses, 0);
    rm_advance(1000);
    const Pb__AllocateResponse *reply = rm_allocate(&am, NULL);
    assert_int_equal(reply->n_completed_container_statuses, 1);
    assert_container(reply->completed_container_statuses[0]->container_id, newest);
}

static void labels_partition_the_nodes(void **state UNUSED)
{
    RM_START(LABELLED);
    struct fake_am am = rm_unmanaged_in("a"), outsider = rm_unmanaged_in("b");
    assert_refused(rm_try_allocate(&am, asking_for("gpu")), INVALID_LABEL_REQUEST, "no such label");
    assert_refused(label_host("g", "gpu"), YARN, "add it first");
    assert_refused(add_label("-x"), YARN, "cannot be a label");
    rm_ok(add_label("gpu"));
    rm_ok(label_host("g", "gpu"));
    rm_node("g", 4096, 4);
    rm_node("plain", 4096, 4);
    assert_string_equal(rm_allocate(&am, asking_for("gpu"))->allocated_containers[0]->nodeid->host, "g");
    assert_refused(rm_try_allocate(&outsider, asking_for("gpu")), INVALID_LABEL_REQUEST,
                   "accessible-node-labels");
    assert_refused(move(am.id.app, "b"), INVALID_LABEL_REQUEST, "no access");
    assert_refused(remove_label("gpu"), YARN, "queue root.a lists gpu");
    const Pb__GetLabelsToNodesResponse *labels = rm_ok(rm_call("getLabelsToNodes", NULL));
    assert_string_equal(labels->labelstonodes[0]->nodeid[0]->host, "g");

    rm_ok(add_label("spare"));
    rm_ok(label_host("g", "spare"));
    assert_refused(remove_label("spare"), YARN, "unfinished application");
    assert_string_equal(first_node()->node_labels[0], "spare");
    rm_kill(am.id.app);
    rm_ok(remove_label("spare"));
    assert_int_equal(first_node()->n_node_labels, 0);
}

static void a_node_may_label_itself_where_that_is_configured(void **state UNUSED)
{
    RM_START(LABELLED, "yarn.node-labels.configuration-type=distributed");
    struct fake_node *node = rm_node_new("g", rm_size(4096, 4));
    node->registration->nodelabels = NEW(Pb__NodeLabels, node_labels);
    ADD(node->registration->nodelabels, nodelabels, NEW(Pb__NodeLabel, node_label));
    node->registration->nodelabels->nodelabels[0]->name = "gpu";
    assert_false(rm_node_register(node)->arenodelabelsacceptedbyrm);
    rm_ok(add_label("gpu"));
    assert_true(rm_node_register(node)->arenodelabelsacceptedbyrm);
    assert_string_equal(first_node()->node_labels[0], "gpu");
    assert_refused(label_host("g", "gpu"), YARN, "distributed");
}

static void a_move_takes_the_containers_along_within_fairs_limits(void **state UNUSED)
{
    RM_START("fair=<allocations><queue name='a'><maxResources>2048mb,8vcores</maxResources></queue><queue "
             "name='b'/>"
             "<queue name='tiny'><maxResources>1024mb,8vcores</maxResources></queue></allocations>");
    rm_node("n", 8192, 8);
    struct fake_am am = rm_unmanaged_in("a");
    assert_int_equal(rm_allocate(&am, rm_asking(5, 1024))->n_allocated_containers, 2);
    assert_refused(move(am.id.app, "tiny"), YARN, "maxResources");
    assert_refused(move(am.id.app, "root"), YARN, "not a leaf");
    assert_refused(move(am.id.app, "nowhere"), YARN, "nowhere");
    rm_ok(move(am.id.app, "b"));
    assert_string_equal(rm_report(am.id.app)->queue, "root.b");
    assert_int_equal(rm_allocate(&am, NULL)->n_allocated_containers, 3);
}

static void a_new_priority_reorders_and_is_capped(void **state UNUSED)
{
    RM_START("root.queues=default", "root.default.capacity=100", "yarn.cluster.max-application-priority=5");
    rm_submit(rm_submission());
    rm_submit(rm_submission());
    struct app_id last = rm_submit(rm_submission());
    Pb__UpdateApplicationPriorityRequest request = PB__UPDATE_APPLICATION_PRIORITY_REQUEST__INIT;
    request.applicationid = rm_app_id(last);
    request.applicationpriority = wire_priority(NEW(Pb__Priority, priority), 9);
    const Pb__UpdateApplicationPriorityResponse *reply =
        rm_ok(rm_call("updateApplicationPriority", &request));
    assert_int_equal(reply->applicationpriority->priority, 5);
    rm_kill((struct app_id){last.cluster_ms, 1});
    rm_node("n", 1024, 1);
    assert_int_equal(rm_launch().id.app.number, last.number);
}

static void a_new_lifetime_is_capped_by_the_queue(void **state UNUSED)
{
    RM_START("root.queues=default", "root.default.capacity=100",
             "root.default.maximum-application-lifetime=60");
    Pb__UpdateApplicationTimeoutsRequest request = PB__UPDATE_APPLICATION_TIMEOUTS_REQUEST__INIT;
    Pb__ApplicationUpdateTimeoutMap *entry =
        NEW(Pb__ApplicationUpdateTimeoutMap, application_update_timeout_map);
    struct app_id id = rm_submit(rm_submission());
    request.applicationid = rm_app_id(id);
    ADD(&request, application_timeouts, entry);
    entry->expire_time = "soon";
    assert_refused(rm_call("updateApplicationTimeouts", &request), YARN, "Expected one time");
    entry->expire_time = "2001-01-01T00:00:00.000+0000";
    assert_refused(rm_call("updateApplicationTimeouts", &request), YARN, "has passed");
    entry->expire_time = "2099-01-01T00:00:00.000+0000";
    const Pb__UpdateApplicationTimeoutsResponse *reply =
        rm_ok(rm_call("updateApplicationTimeouts", &request));
    assert_string_equal(reply->application_timeouts[0]->expire_time, "2023-11-14T22:14:20.000+0000");
    entry->expire_time = "2023-11-14T23:13:30.000+0100";
    rm_ok(rm_call("updateApplicationTimeouts", &request));
    rm_advance(10000);
    assert_int_equal(rm_report(id)->yarn_application_state, PB__YARN_APPLICATION_STATE__KILLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RM_TEST(a_bad_refresh_leaves_the_tree_and_a_good_one_takes_effect),
        RM_TEST(only_administrators_reach_any_call_of_the_port),
        RM_TEST(an_excluded_node_is_shut_down_and_kept_out),
        RM_TEST(a_leaving_node_waits_for_a_container_that_was_just_granted),
        RM_TEST(a_leaving_node_can_return_and_has_a_time_limit),
        RM_TEST(a_shrunk_node_loses_its_newest_container_after_the_timeout),
        RM_TEST(labels_partition_the_nodes),
        RM_TEST(a_node_may_label_itself_where_that_is_configured),
        RM_TEST(a_move_takes_the_containers_along_within_fairs_limits),
        RM_TEST(a_new_priority_reorders_and_is_capped),
        RM_TEST(a_new_lifetime_is_capped_by_the_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
