#include "tests/support/queues_rig.h"

#include <errno.h>

#define HALVES "root.queues=a,b\nroot.a.capacity=50\nroot.b.capacity=50\n"
#define NESTED HALVES "root.a.queues=x,y\nroot.a.x.capacity=25\nroot.a.y.capacity=75\n"
#define MIXED CAPACITY "legacy-queue-mode.enabled=false\n"
#define CLUSTER resource_of(100000, 100)

static int64_t guaranteed_mb(const struct queue_tree *tree, const char *path, struct resource total)
{
    return quota_at(tree, path, "", total).guarantee_milli.amount[RESOURCE_MEMORY] / 1000;
}

static void percentages_multiply_down_the_tree(UNUSED void **state)
{
    struct queue_tree *tree =
        accepted(NESTED "root.a.maximum-capacity=75\nroot.a.y.maximum-capacity=80", NULL);
    assert_null(queue_problems.first);
    assert_true(tree->memory_only);
    struct quota y = quota_at(tree, "root.a.y", "", resource_of(1000, 10));
    assert_int_equal(y.guarantee_milli.amount[RESOURCE_MEMORY], 375000);
    assert_int_equal(y.guarantee_milli.amount[RESOURCE_VCORES], 3750);
    assert_int_equal(y.maximum.amount[RESOURCE_MEMORY], 600);
    assert_int_equal(y.maximum.amount[RESOURCE_VCORES], 6);
    assert_int_equal(y.am_share, MILLION / 10);
    assert_int_equal(quota_at(tree, "root.b", "", CLUSTER).maximum.amount[RESOURCE_MEMORY],
                     RESOURCE_UNLIMITED);
}

static void absolute_capacities_shrink_with_the_cluster(UNUSED void **state)
{
    struct queue_tree *tree = accepted("root.queues=a,b\nroot.a.capacity=[memory=3Gi,vcores=3]\n"
                                       "root.b.capacity=[memory=1024, vcores=1]\n"
                                       "root.b.maximum-capacity=[memory=2048,vcores=2]",
                                       NULL);
    assert_int_equal(guaranteed_mb(tree, "root.a", CLUSTER), 3072);
    assert_int_equal(guaranteed_mb(tree, "root.a", resource_of(2048, 8)), 1536);
    assert_int_equal(guaranteed_mb(tree, "root.a", resource_of(0, 0)), 0);
    assert_int_equal(quota_at(tree, "root.b", "", CLUSTER).maximum.amount[RESOURCE_VCORES], 2);
}

static void mixed_capacities_are_served_in_turn(UNUSED void **state)
{
    const char *queues = MIXED "root.queues=w1,p,fixed,w3\nroot.fixed.capacity=[memory=20000,vcores=50%]\n"
                               "root.p.capacity=50\nroot.w1.capacity=1w\nroot.w3.capacity=3w\n";
    struct queue_tree *tree = accepted(queues, NULL);
    assert_int_equal(guaranteed_mb(tree, "root.fixed", CLUSTER), 20000);
    assert_int_equal(guaranteed_mb(tree, "root.p", CLUSTER), 40000);
    assert_int_equal(guaranteed_mb(tree, "root.w3", CLUSTER), 30000);
    assert_int_equal(quota_at(tree, "root.fixed", "", CLUSTER).guarantee_milli.amount[RESOURCE_VCORES],
                     50000);
    refused(queues + strlen(MIXED), NULL, "mix percentages, weights and absolute");
}

static void labels_have_capacities_of_their_own(UNUSED void **state)
{
    struct queue_tree *tree =
        accepted(HALVES "root.a.accessible-node-labels=gpu\nroot.a.accessible-node-labels.gpu.capacity=100\n"
                        "root.a.accessible-node-labels.gpu.maximum-am-resource-percent=0.5\n"
                        "root.a.default-node-label-expression=gpu\nroot.b.accessible-node-labels= ",
                 NULL);
    assert_null(queue_problems.first);
    assert_int_equal(quota_at(tree, "root.a", "gpu", CLUSTER).guarantee_milli.amount[RESOURCE_VCORES],
                     100000);
    assert_int_equal(quota_at(tree, "root.a", "gpu", CLUSTER).am_share, MILLION / 2);
    assert_int_equal(quota_at(tree, "root.b", "gpu", CLUSTER).maximum.amount[RESOURCE_MEMORY], 0);
    assert_string_equal(queue_at(tree, "root.a")->default_label, "gpu");
    assert_true(queue_may_use_label(queue_at(tree, "root.a"), "gpu"));
    assert_false(queue_may_use_label(queue_at(tree, "root.b"), "gpu"));
    assert_true(queue_may_use_label(queue_at(tree, "root.b"), ""));
}

static void what_stock_refuses_is_refused(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {HALVES "root.b.capacity=40", "settings:1: " CAPACITY "root.queues is \"a,b\""},
        {HALVES "root.b.capacity=40", "adds up to 90, not 100 (a 50, b 40)"},
        {HALVES "root.a.capacity=half", "settings:4: " CAPACITY "root.a.capacity is \"half\""},
        {HALVES "root.a.accessible-node-labels.x.capacity=-1", "accessible-node-labels.x.capacity is \"-1\""},
        {HALVES "root.a.capacity=10001w", "from 0w to 10000w"},
        {HALVES "root.a.state=DRAINING", "expected RUNNING or STOPPED"},
        {HALVES "root.a.ordering-policy=utilization", "expected fifo or fair"},
        {HALVES "root.a.maximum-allocation-mb=9000", "only 8192"},
        {HALVES "root.a.maximum-allocation=disks=1", "does not list disks"},
        {HALVES "root.a.maximum-application-lifetime=5\nroot.a.default-application-lifetime=6",
         "lifetime is 5"},
        {HALVES "root.a.minimum-user-limit-percent=50\nroot.user-settings.al.weight=2.5", "100 divided by"},
        {HALVES "root.a.accessible-node-labels=x\nroot.a.default-node-label-expression=y", "no access to"},
        {HALVES "root.a.acl_application_max_priority=[user=al]", "max_priority=N"},
        {HALVES "yarn.resource-types=gpu", "needs org.apache.hadoop.yarn.util.resource.Dominant"},
        {HALVES "yarn.scheduler.minimum-allocation-mb=9000", "above the maximum, 8192"},
        {NESTED "root.a.state=STOPPED\nroot.a.x.state=RUNNING", "its parent, root.a, is STOPPED"},
        {NESTED "root.a.accessible-node-labels=x\nroot.a.x.accessible-node-labels=*", "no access to *"},
        {NESTED "root.a.capacity=0\nroot.b.capacity=100", "root.a has no capacity, but its children have"},
        {NESTED "root.a.x.capacity=[memory=1]\nroot.a.y.capacity=[memory=1]", "must all have absolute"},
        {"root.queues=a\nroot.a.capacity=[memory=2]\nroot.a.maximum-capacity=[memory=1]",
         "above the maximum"},
        {"root.queues=", "the root needs at least one queue"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        refused(cases[i][0], NULL, cases[i][1]);
}

static void every_problem_is_listed(UNUSED void **state)
{
    refused(HALVES
            "root.a.state=OFF\nroot.b.priority=high\nroot.a.maximum-capcity=60\nroot.c.capacity=1\n" CAPACITY
            "a.state=RUNNING\nroot.a.reservable=true\nroot.user-limit-factor=2",
            NULL, "settings:4:");
    expect_problem(SEVERITY_ERROR, "settings:5:");
    expect_problem(SEVERITY_WARNING, "did you mean maximum-capacity?");
    expect_problem(SEVERITY_WARNING, "root.queues does not list c");
    expect_problem(SEVERITY_WARNING, "did you mean " CAPACITY "root.a.state?");
    expect_problem(SEVERITY_WARNING, "reservable is \"true\": Heddle does not act on this key");
    expect_problem(SEVERITY_WARNING, "no effect on the parent queue root");
}

static void settings_are_inherited_as_in_stock(UNUSED void **state)
{
    struct queue_tree *tree =
        accepted(NESTED "yarn.resourcemanager.scheduler.monitor.enable=true\nroot.a.disable_preemption=true\n"
                        "root.a.y.disable_preemption=false\nroot.a.state=stopped\nroot.a.maximum-allocation="
                        "memory=2G,vcores=2\n"
                        "root.a.user-settings.al.weight=0.5\nroot.a.maximum-application-lifetime=100\n"
                        "root.a.x.default-application-lifetime=10\n" CAPACITY "user-limit-factor=2\n"
                        "root.b.user-limit-factor=-1\n" CAPACITY "user.al.max-parallel-apps=3",
                 NULL);
    const struct queue_spec *x = queue_at(tree, "root.a.x"), *y = queue_at(tree, "root.a.y"),
                            *b = queue_at(tree, "root.b");
    assert_true(tree->preemption.is_enabled && !x->is_preemptable && y->is_preemptable && b->is_preemptable);
    assert_true(x->is_stopped && !b->is_stopped);
    assert_int_equal(x->maximum_allocation.amount[RESOURCE_MEMORY], 2048);
    assert_int_equal(x->user_weights[0].weight, MILLION / 2);
    assert_int_equal(b->user_weight_count, 0);
    assert_int_equal(x->user_limit_factor, 2 * MILLION);
    assert_int_equal(b->user_limit_factor, NO_LIMIT);
    assert_int_equal(tree->user_apps_limits[0].max_running_apps, 3);
    assert_int_equal(queue_app_lifetime_s(x, 0), 10);
    assert_int_equal(queue_app_lifetime_s(x, 500), 100);
    assert_int_equal(queue_app_lifetime_s(y, 0), 100);
    assert_int_equal(queue_app_lifetime_s(b, 0), NO_LIMIT);
    assert_string_equal(queue_limit_key(tree, x, LIMIT_USER_FACTOR, NULL, NULL).text,
                        CAPACITY "user-limit-factor");
    assert_string_equal(queue_limit_key(tree, x, LIMIT_STATE, NULL, NULL).text, CAPACITY "root.a.state");
    assert_string_equal(queue_limit_key(tree, x, LIMIT_USER_RUNNING_APPS, NULL, "al").text,
                        CAPACITY "user.al.max-parallel-apps");
}

static void application_limits_follow_capacity(UNUSED void **state)
{
    struct queue_tree *tree =
        accepted(NESTED "root.a.x.minimum-user-limit-percent=10\nroot.b.maximum-applications=7", NULL);
    struct resource none = {{0}};
    struct app_limits limits = queue_app_limits(tree, queue_at(tree, "root.a.x"), &none, &none);
    assert_true(limits.cluster == 10000 && limits.queue == 1250 && limits.user == 125);
    assert_int_equal(queue_app_limits(tree, queue_at(tree, "root.b"), &none, &none).queue, 7);
}

static void priorities_are_capped_and_guarded(UNUSED void **state)
{
    struct queue_tree *tree = accepted(HALVES "yarn.acl.enable=true\nyarn.cluster.max-application-priority="
                                              "9\nroot.b.default-application-priority=4\n"
                                              "root.a.acl_application_max_priority=[user=al "
                                              "max_priority=2][group=ops max_priority=8 default_priority=5]",
                                       NULL);
    const struct queue_spec *a = queue_at(tree, "root.a"), *b = queue_at(tree, "root.b");
    struct identity al = {"al", NULL}, operator_al = {"al", WORDS("ops")};
    int32_t priority;
    assert_true(tree->needs_groups);
    assert_true(queue_app_priority(tree, b, &al, NULL, &priority, NULL) == 0 && priority == 4);
    assert_true(queue_app_priority(tree, b, &al, &(int32_t){50}, &priority, NULL) == 0 && priority == 9);
    assert_true(queue_app_priority(tree, a, &operator_al, NULL, &priority, NULL) == 0 && priority == 5);
    assert_int_equal(queue_app_priority(tree, a, &al, &(int32_t){3}, &priority, NULL), -EACCES);
}

static void sizes_are_rounded_by_the_calculator(UNUSED void **state)
{
    struct resource size = resource_of(1025, 3), most = resource_of(8192, 4);
    struct resource rounded = queue_tree_round(accepted(HALVES, NULL), &size, &most);
    assert_true(rounded.amount[RESOURCE_MEMORY] == 2048 && rounded.amount[RESOURCE_VCORES] == 1);
    rounded = queue_tree_round(accepted(HALVES DOMINANT "yarn.scheduler.minimum-allocation-vcores=2", NULL),
                               &size, &most);
    assert_true(rounded.amount[RESOURCE_MEMORY] == 2048 && rounded.amount[RESOURCE_VCORES] == 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        QUEUES_TEST(percentages_multiply_down_the_tree),
        QUEUES_TEST(absolute_capacities_shrink_with_the_cluster),
        QUEUES_TEST(mixed_capacities_are_served_in_turn),
        QUEUES_TEST(labels_have_capacities_of_their_own),
        QUEUES_TEST(what_stock_refuses_is_refused),
        QUEUES_TEST(every_problem_is_listed),
        QUEUES_TEST(settings_are_inherited_as_in_stock),
        QUEUES_TEST(application_limits_follow_capacity),
        QUEUES_TEST(priorities_are_capped_and_guarded),
        QUEUES_TEST(sizes_are_rounded_by_the_calculator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
