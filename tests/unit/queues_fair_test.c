#include "tests/support/queues_rig.h"

#include <errno.h>

#define FAIR "yarn.scheduler.fair."
#define QUEUE(name, body) "<queue name='" name "'>" body "</queue>\n"
#define RULES(body) "<queuePlacementPolicy>" body "</queuePlacementPolicy>\n"
#define CLUSTER resource_of(10000, 100)

static void resources_have_many_spellings(UNUSED void **state)
{
    static const struct {
        const char *text;
        int64_t memory_mb, vcores;
    } cases[] = {
        {"2048 mb, 3 vcores", 2048, 3},        {"3VCORES,2048MB", 2048, 3},
        {"2048.5 mb 3 vcores", 2048, 3},       {"vcores=3, memory-mb=2048", 2048, 3},
        {"vcores = 3", RESOURCE_UNLIMITED, 3}, {"12.5 %", 1250, 12},
        {"25% cpu, 50.0% memory", 5000, 25},   {"vcores=25%", 10000, 25},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        char file[256];
        snprintf(file, sizeof(file), ALLOCATIONS(QUEUE("a", "<maxResources>\n%s</maxResources>")),
                 cases[i].text);
        struct quota quota = quota_at(accepted(NULL, file), "root.a", "", CLUSTER);
        assert_int_equal(quota.maximum.amount[RESOURCE_MEMORY], cases[i].memory_mb);
        assert_int_equal(quota.maximum.amount[RESOURCE_VCORES], cases[i].vcores);
    }
}

static void what_stock_refuses_is_refused(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {ALLOCATIONS(QUEUE("a", "\n<minResources>2000</minResources>")),
         "fair-scheduler.xml:3: <minResources> of a is \"2000\""},
        {ALLOCATIONS(QUEUE("a", "<maxResources>2 gb, 1 vcores</maxResources>")), "expected"},
        {ALLOCATIONS(QUEUE("a", "<maxResources>vcores=1, memory-mb=5%</maxResources>")), "expected"},
        {ALLOCATIONS(QUEUE("a", "<maxResources>gpu=1</maxResources>")), "does not list gpu"},
        {ALLOCATIONS(QUEUE("a", "<weight>heavy</weight>")), "expected a number"},
        {ALLOCATIONS(QUEUE("a", "<schedulingPolicy>lifo</schedulingPolicy>")), "fifo, fair or drf"},
        {ALLOCATIONS(QUEUE("a", "<maxAMShare>1</maxAMShare>" QUEUE("b", ""))), "a parent queue cannot"},
        {ALLOCATIONS(QUEUE("a.b", "")), "no dot"},
        {ALLOCATIONS(QUEUE("root", "") QUEUE("a", "")), "beside the root"},
        {ALLOCATIONS("<defaultQueueSchedulingPolicy>fifo</defaultQueueSchedulingPolicy>"), "cannot be fifo"},
        {ALLOCATIONS(RULES("<rule name='specified'/>")), "could get past"},
        {ALLOCATIONS(RULES("<rule name='nestedUserQueue'/>")), "needs a rule inside"},
        {ALLOCATIONS(RULES("<rule name='user'><rule name='reject'/></rule>")), "cannot choose the parent"},
        {ALLOCATIONS(RULES("<rule name='users'/>")), "expected specified"},
        {"<configuration/>", "must be <allocations>"},
        {ALLOCATIONS("<queue>\n"), "fair-scheduler.xml:3:"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        refused(NULL, cases[i][0], cases[i][1]);
}

static void defaults_and_inheritance(UNUSED void **state)
{
    const char *file = "<allocations><queue name='p'>"
                       "  <minSharePreemptionTimeout>5</minSharePreemptionTimeout>"
                       "  <allowPreemptionFrom>false</allowPreemptionFrom>"
                       "  <maxChildResources>10%</maxChildResources>"
                       "  <maxContainerAllocation>gpu=2</maxContainerAllocation>"
                       "  <pool name=' a '><minResources>gpu=3</minResources><maxAMShare>-1</maxAMShare>"
                       "    <wieght>2</wieght><allowPreemptionFrom>true</allowPreemptionFrom></pool></queue>"
                       "<queue name='b'><weight>2.5</weight><schedulingMode>FIFO</schedulingMode></queue>"
                       "<user name='al'><maxRunningApps>2</maxRunningApps></user>"
                       "<queueMaxAppsDefault>7</queueMaxAppsDefault>"
                       "<fairSharePreemptionTimeout>9</fairSharePreemptionTimeout>"
                       "<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy></allocations>";
    struct queue_tree *tree = accepted("yarn.resource-types=gpu\n" FAIR "preemption=true", file);
    expect_problem(SEVERITY_WARNING, "did you mean <weight>?");
    const struct queue_spec *a = queue_at(tree, "root.p.a"), *b = queue_at(tree, "root.b"),
                            *made = created(tree, "root.p.new");
    assert_true(a->min_share_timeout_ms == 5000 && b->min_share_timeout_ms == NO_LIMIT);
    assert_true(made->fair_share_timeout_ms == 9000 && made->fair_share_threshold == MILLION / 2);
    assert_true(tree->preemption.is_enabled && !a->is_preemptable && b->is_preemptable);
    assert_true(a->ordering == ORDER_DRF && b->ordering == ORDER_FIFO && b->weight == 2500000);
    assert_true(made->max_running_apps == 7 && tree->user_apps_limits[0].max_running_apps == 2);
    assert_true(made->maximum_allocation.amount[2] == 2 && made->maximum_allocation.amount[0] == 8192);
    struct quota quota = quota_at(tree, a->path, "", CLUSTER);
    assert_true(quota.guarantee_milli.amount[2] == 3000 && quota.am_share == NO_LIMIT);
    assert_int_equal(quota.maximum.amount[RESOURCE_MEMORY], RESOURCE_UNLIMITED);
    quota = quota_at(tree, made->path, "", CLUSTER);
    assert_true(quota.maximum.amount[RESOURCE_MEMORY] == 1000 && quota.am_share == MILLION / 2);
    assert_string_equal(queue_limit_key(tree, made, LIMIT_MAXIMUM, NULL, NULL).text,
                        "<maxChildResources> of root.p in fair-scheduler.xml");
}

static void the_site_keys_choose_the_default_rules(UNUSED void **state)
{
    const char *file = ALLOCATIONS(QUEUE("a", "") QUEUE("p", QUEUE("b", "")));
    struct queue_tree *tree = accepted(NULL, file);
    assert_string_equal(placed(tree, "a.l", NULL, "default"), "root.a_dot_l");
    assert_string_equal(placed(tree, "al", NULL, "x.y"), "root.x.y");
    expect_within(placed(tree, "al", NULL, "p"), "not a leaf");
    expect_within(placed(tree, "al", NULL, "a.x"), "root.a is a leaf");
    expect_within(placed(tree, "al", NULL, ".x"), "illegal queue name");
    expect_within(placed(tree, "al", NULL, "x. y"), "illegal queue name");
    assert_string_equal(placed(accepted(FAIR "user-as-default-queue=false", file), "al", NULL, ""),
                        "root.default");
    tree = accepted(FAIR "allow-undeclared-pools=false", file);
    assert_string_equal(placed(tree, "al", NULL, "x"), "root.default");
    assert_string_equal(placed(tree, "a", NULL, "x"), "root.a");
}

static void rules_are_tried_in_order(UNUSED void **state)
{
    struct queue_tree *tree = accepted(
        NULL, ALLOCATIONS(QUEUE("a", "") QUEUE("wheel", "") "<queue name='dev' type='parent'/>" RULES(
                  "<rule name='specified' create='false'/>"
                  "<rule name='nestedUserQueue'><rule name='primaryGroup' create='false'/></rule>"
                  "<rule name='secondaryGroupExistingQueue'/>"
                  "<rule name='default' queue='gone' create='false'/><rule name='reject'/>")));
    assert_true(tree->needs_groups);
    assert_string_equal(placed(tree, "al", WORDS("dev"), "a"), "root.a");
    assert_string_equal(placed(tree, "al", WORDS("dev"), "b"), "root.dev.al");
    assert_string_equal(placed(tree, "al", WORDS("al", "wheel"), ""), "root.wheel");
    expect_within(placed(tree, "al", WORDS("al"), ""), "policy rejects user al");
    expect_within(placed(tree, "al", NULL, ""), "no group for user al");
}

static void submit_acls_hold_without_the_switch(UNUSED void **state)
{
    struct queue_tree *tree = accepted(
        NULL, ALLOCATIONS(QUEUE(
                  "root", "<aclSubmitApps> </aclSubmitApps><aclAdministerApps> </aclAdministerApps>" QUEUE(
                              "a", "<aclSubmitApps> dev</aclSubmitApps>"))));
    assert_true(queue_may_submit(tree, queue_at(tree, "root.a"), &(struct identity){"al", WORDS("dev")}));
    assert_false(queue_may_submit(tree, queue_at(tree, "root.a"), &(struct identity){"dev", NULL}));
    accepted(NULL, ALLOCATIONS(QUEUE("a", "<aclSubmitApps>al</aclSubmitApps>")));
    expect_problem(SEVERITY_WARNING, "the root's submit ACL allows everybody");
}

static void sizes_go_up_by_the_increment(UNUSED void **state)
{
    struct queue_tree *tree =
        accepted("yarn.scheduler.minimum-allocation-mb=0\nyarn.scheduler.increment-allocation-mb=100",
                 ALLOCATIONS(""));
    for (int64_t asked = 0; asked <= 100; asked += 100)
        assert_int_equal(
            queue_tree_round(tree, &(struct resource){{asked}}, &tree->maximum_allocation).amount[0], 100);
    assert_int_equal(queue_tree_round(tree, &(struct resource){{101}}, &tree->maximum_allocation).amount[0],
                     200);
}

static bool only_a_is_busy(UNUSED void *context, const char *path)
{
    return text_after("root.p.a", path) != NULL;
}

static void a_removed_queue_stays_while_it_is_busy(UNUSED void **state)
{
    struct queue_tree *running = accepted(NULL, ALLOCATIONS(QUEUE("p", QUEUE("a", "") QUEUE("b", ""))));
    struct queue_tree *next = accepted(NULL, ALLOCATIONS(""));
    assert_int_equal(queue_tree_succeed(next, running, only_a_is_busy, NULL, &queue_problems), 0);
    assert_true(queue_at(next, "root.p.a")->is_dynamic);
    assert_null(queue_tree_at(next, "root.p.b"));
    next = accepted(NULL, ALLOCATIONS(QUEUE("p", QUEUE("a", QUEUE("c", "")))));
    assert_int_equal(queue_tree_succeed(next, running, only_a_is_busy, NULL, &queue_problems), -EINVAL);
    expect_problem(SEVERITY_ERROR, "root.p.a cannot become a parent");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        QUEUES_TEST(resources_have_many_spellings), QUEUES_TEST(what_stock_refuses_is_refused),
        QUEUES_TEST(defaults_and_inheritance),      QUEUES_TEST(the_site_keys_choose_the_default_rules),
        QUEUES_TEST(rules_are_tried_in_order),      QUEUES_TEST(submit_acls_hold_without_the_switch),
        QUEUES_TEST(sizes_go_up_by_the_increment),  QUEUES_TEST(a_removed_queue_stays_while_it_is_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
