/* Who gets how much: the orders and limits of each policy. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/support/sched_rig.h"

#define CLASS "yarn.resourcemanager.scheduler.class=org.apache.hadoop.yarn.server.resourcemanager.scheduler."
#define DOMINANT                                                                                             \
    "yarn.scheduler.capacity.resource-calculator=org.apache.hadoop.yarn.util.resource."                      \
    "DominantResourceCalculator\n"
#define ONE_QUEUE "root.queues=default\nroot.default.capacity=100\n"

static void drf_gives_three_and_two(void **state UNUSED)
{
    struct sim *sim = sim_new(NULL, NULL);
    struct sim_app *a = sim_app(sim, "root.default", "ann"), *b = sim_app(sim, "root.default", "bob");
    sim_ask(sim, a, 100, 4, 1);
    sim_ask(sim, b, 100, 1, 3);
    sim_nodes(sim, 1, 18, 9);
    sim_decide(sim);
    assert_int_equal(a->held, 3);
    assert_int_equal(b->held, 2);
    sim_free(sim);
}

static void use_beyond_the_allocation_is_charged(void **state UNUSED)
{
    struct sim *sim = sim_new(NULL, NULL);
    sim_nodes(sim, 1, 64, 8);
    struct sim_app *greedy = sim_app(sim, "root.default", "ann"),
                   *honest = sim_app(sim, "root.default", "bob");
    sim_ask(sim, greedy, 1, 1, 1);
    sim_ask(sim, honest, 1, 1, 1);
    sim_decide(sim);
    scheduler_measure(sim->s, &sim_oldest(greedy)->sched, 100, 5000);
    scheduler_measure(sim->s, &sim_oldest(honest)->sched, 100, 10);
    struct standing standing = scheduler_app_view(honest->sched).standing;
    assert_int_equal(standing_charged(&standing).millicores, 1000);
    sim_ask(sim, greedy, 100, 1, 1);
    sim_ask(sim, honest, 100, 1, 1);
    sim_decide(sim);
    assert_int_equal(greedy->held, 2);
    assert_int_equal(honest->held, 6);
    sim_free(sim);
}

static void fifo_serves_the_oldest_first(void **state UNUSED)
{
    struct sim *sim = sim_new(CLASS "fifo.FifoScheduler", NULL);
    struct sim_app *first = sim_app(sim, "root.default", "ann"),
                   *second = sim_app(sim, "root.default", "bob"),
                   *third = sim_app(sim, "root.default", "ann");
    sim_ask(sim, third, 10, 1, 1);
    sim_ask(sim, second, 10, 1, 1);
    sim_ask(sim, first, 5, 1, 1);
    sim_nodes(sim, 1, 8, 8);
    sim_decide(sim);
    assert_int_equal(first->held, 5);
    assert_int_equal(second->held, 3);
    assert_int_equal(third->held, 0);
    scheduler_app_prioritize(sim->s, third->sched, 1);
    sim_turn_over(sim, 2);
    assert_int_equal(third->held, 2);
    sim_free(sim);
}

static void a_users_blocked_application_lends_its_place_to_no_other(void **state UNUSED)
{
    struct sim *sim = sim_new(CLASS "fifo.FifoScheduler", NULL);
    sim_nodes(sim, 2, 4, 4);
    struct sim_app *filler = sim_app(sim, "root.default", "cat");
    sim_ask(sim, filler, 2, 3, 1);
    sim_decide(sim);
    struct sim_app *first = sim_app(sim, "root.default", "ann"),
                   *second = sim_app(sim, "root.default", "bob"),
                   *third = sim_app(sim, "root.default", "ann");
    sim_ask(sim, first, 1, 4, 1);
    sim_ask(sim, second, 1, 1, 1);
    sim_ask(sim, third, 1, 1, 1);
    sim_decide(sim);
    assert_int_equal(second->held, 1);
    assert_int_equal(third->held, 0);
    sim_free(sim);
}

static void the_memory_only_calculator_ignores_vcores(void **state UNUSED)
{
    const char *settings[] = {ONE_QUEUE, DOMINANT ONE_QUEUE};
    const int expected[] = {3, 1};
    for (int i = 0; i < 2; i++) {
        struct sim *sim = sim_new(settings[i], NULL);
        sim_nodes(sim, 1, 8, 4);
        struct sim_app *app = sim_app(sim, "root.default", "ann");
        sim_ask(sim, app, 3, 1, 4);
        sim_decide(sim);
        assert_int_equal(app->held, expected[i]);
        sim_free(sim);
    }
}

#define FORTY_SIXTY                                                                                          \
    "root.queues=a,b\nroot.a.capacity=40\nroot.a.user-limit-factor=10\nroot.b.capacity=60\nroot.b.maximum-"  \
    "capacity=75\n"                                                                                          \
    "root.b.queues=x,y\nroot.b.x.capacity=50\nroot.b.y.capacity=50\nroot.b.x.user-limit-factor=10\nroot.b."  \
    "y.user-limit-factor=10\n"

static void capacity_is_elastic_up_to_the_maximum_and_returns_as_tasks_end(void **state UNUSED)
{
    struct sim *sim = sim_new(FORTY_SIXTY, NULL);
    sim_nodes(sim, 10, 10, 10);
    struct sim_app *x = sim_app(sim, "root.b.x", "ann");
    sim_ask(sim, x, 10000, 1, 1);
    sim_decide(sim);
    assert_int_equal(x->held, 75);
    struct wait wait = scheduler_wait(sim->s, x->sched);
    assert_int_equal(wait.reason, WAIT_QUEUE_AT_MAX);
    assert_int_equal(wait.limit.amount[RESOURCE_MEMORY], 75 * 1024);
    assert_int_equal(scheduler_headroom(sim->s, x->sched).amount[RESOURCE_MEMORY], 0);

    struct sim_app *a = sim_app(sim, "root.a", "bob"), *y = sim_app(sim, "root.b.y", "cat");
    sim_ask(sim, a, 10000, 1, 1);
    sim_ask(sim, y, 10000, 1, 1);
    sim_decide(sim);
    assert_int_equal(a->held, 25);
    sim_turn_over(sim, 200);
    assert_int_equal(a->held, 40);
    assert_int_equal(x->held, 30);
    assert_int_equal(y->held, 30);
    sim_free(sim);
}

static void a_user_stops_one_container_past_the_factor(void **state UNUSED)
{
    struct sim *sim = sim_new(
        "root.queues=a,b\nroot.a.capacity=20\nroot.a.user-limit-factor=1.5\nroot.b.capacity=80", NULL);
    sim_nodes(sim, 10, 10, 10);
    struct sim_app *app = sim_app(sim, "root.a", "ann"), *other = sim_app(sim, "root.a", "bob");
    sim_ask(sim, app, 1000, 1, 1);
    sim_decide(sim);
    assert_int_equal(app->held, 31);
    assert_int_equal(sim_reason(sim, app), WAIT_USER_LIMIT_FACTOR);
    sim_ask(sim, other, 1000, 1, 1);
    sim_decide(sim);
    assert_int_equal(other->held, 31);
    sim_turn_over(sim, 5);
    assert_int_equal(app->held, 31);
    sim_free(sim);
}

static void a_held_back_application_counts_its_user_only_beside_one_that_runs(void **state UNUSED)
{
    for (int bob_runs = 0; bob_runs <= 1; bob_runs++) {
        struct sim *sim = sim_new("root.queues=a\nroot.a.capacity=100\nroot.a.minimum-user-limit-percent=25\n"
                                  "root.a.max-parallel-apps=2",
                                  NULL);
        sim_nodes(sim, 1, 20, 20);
        struct sim_app *ann = sim_app(sim, "root.a", "ann");
        sim_app(sim, "root.a", bob_runs ? "bob" : "cat");
        struct sim_app *held_back = sim_app(sim, "root.a", "bob");
        sim_ask(sim, held_back, 1, 1, 1);
        sim_ask(sim, ann, 100, 1, 1);
        sim_decide(sim);
        assert_int_equal(ann->held, bob_runs ? 6 : 20);
        sim_finish(sim, held_back);
        sim_decide(sim);
        assert_int_equal(ann->held, 20);
        sim_free(sim);
    }
}

static void a_cluster_that_fills_up_leaves_few_remainders(void **state UNUSED)
{
    struct sim *sim = sim_new("", NULL);
    sim_nodes(sim, 10, 16, 16);
    struct sim_app *large = sim_app(sim, "root.default", "ann"), *small = sim_app(sim, "root.default", "bob");
    sim_ask(sim, large, 50, 2, 1);
    sim_decide(sim);
    assert_int_equal(sim_held_on(large, &sim->nodes[9]), 5);
    sim_ask(sim, large, 100, 2, 1);
    sim_ask(sim, small, 10, 1, 1);
    sim_decide(sim);
    assert_true(small->held == 10 && large->held == 75);
    sim_free(sim);
}

static void in_a_full_cluster_a_container_takes_the_gap_of_its_own_shape(void **state UNUSED)
{
    struct sim *sim = sim_new("", NULL);
    struct sim_node *rich_in_vcores = sim_node_in(sim, "", "/r", resource_of(2048, 4));
    struct sim_node *rich_in_memory = sim_node_in(sim, "", "/r", resource_of(4096, 2));
    struct sim_app *wide = sim_app(sim, "root.default", "ann"), *deep = sim_app(sim, "root.default", "bob");
    sim_ask(sim, wide, 100, 2, 1);
    sim_decide(sim);
    while (wide->held > 0)
        sim_release(sim, sim_oldest(wide));
    sim_ask(sim, deep, 100, 1, 2);
    sim_decide(sim);
    assert_true(sim_held_on(wide, rich_in_memory) == 2 && sim_held_on(deep, rich_in_vcores) == 2);
    sim_free(sim);
}

static void active_users_split_a_queue_down_to_the_minimum_percent(void **state UNUSED)
{
    struct sim *sim = sim_new(ONE_QUEUE "root.default.minimum-user-limit-percent=25", NULL);
    const char *users[] = {"u0", "u1", "u2", "u3", "u4"};
    /* The older users each get one container past their limit, as in YARN. */
    const int expected[][5] = {{100}, {51, 49}, {35, 35, 30}, {26, 26, 26, 22}, {26, 26, 26, 22, 0}};
    sim_nodes(sim, 10, 10, 10);
    for (int count = 1; count <= 5; count++) {
        sim_ask(sim, sim_app(sim, "root.default", users[count - 1]), 100000, 1, 1);
        sim_decide(sim);
        sim_turn_over(sim, 200);
        for (int i = 0; i < count; i++)
            assert_int_equal(sim->apps[i].held, expected[count - 1][i]);
    }

    sim_free(sim);

    /* A user who wants something counts, even while it fits nowhere. */
    sim = sim_new(ONE_QUEUE "root.default.minimum-user-limit-percent=25", NULL);
    sim_nodes(sim, 10, 10, 10);
    struct sim_app *app = sim_app(sim, "root.default", "ann"), *other = sim_app(sim, "root.default", "bob");
    sim_ask(sim, other, 1, 11, 1);
    sim_ask(sim, app, 1000, 1, 1);
    sim_decide(sim);
    assert_int_equal(app->held, 26);
    assert_int_equal(sim_reason(sim, app), WAIT_USER_LIMIT_PERCENT);
    sim_ask(sim, other, 0, 11, 1);
    sim_decide(sim);
    assert_int_equal(app->held, 100);
    sim_free(sim);
}

static void the_am_share_admits_the_first_and_holds_the_second(void **state UNUSED)
{
    struct sim *sim = sim_new(ONE_QUEUE "yarn.scheduler.capacity.maximum-am-resource-percent=0.1", NULL);
    sim_nodes(sim, 1, 10, 10);
    struct sim_app *first = sim_app_with_am(sim, "root.default", "ann", 2),
                   *second = sim_app_with_am(sim, "root.default", "ann", 2);
    sim_ask(sim, first, 1, 2, 1);
    sim_ask(sim, second, 1, 2, 1);
    sim_advance(sim, 5000);
    assert_int_equal(first->held, 1);
    assert_int_equal(second->held, 0);
    struct wait wait = scheduler_wait(sim->s, second->sched);
    assert_int_equal(wait.reason, WAIT_QUEUE_AM_SHARE);
    assert_int_equal(wait.limit.amount[RESOURCE_MEMORY], 1024);
    assert_int_equal(wait.used.amount[RESOURCE_MEMORY], 2048);
    sim_finish(sim, first);
    sim_decide(sim);
    assert_int_equal(second->held, 1);
    sim_free(sim);
}

static void running_applications_are_limited_by_queue_and_by_user(void **state UNUSED)
{
    struct sim *sim =
        sim_new(NULL, "<allocations><queue name='p'><maxRunningApps>2</maxRunningApps><queue "
                      "name='a'/><queue name='b'/></queue>"
                      "<user name='ann'><maxRunningApps>1</maxRunningApps></user></allocations>");
    sim_nodes(sim, 1, 10, 10);
    struct sim_app *ann1 = sim_app(sim, "root.p.a", "ann"), *ann2 = sim_app(sim, "root.p.b", "ann");
    struct sim_app *bob1 = sim_app(sim, "root.p.b", "bob"), *bob2 = sim_app(sim, "root.p.a", "bob");
    for (int i = 0; i < 4; i++)
        sim_ask(sim, &sim->apps[i], 1, 1, 1);
    sim_decide(sim);
    assert_true(ann1->held && !ann2->held && bob1->held && !bob2->held);
    assert_int_equal(sim_reason(sim, bob2), WAIT_QUEUE_RUNNING_APPS);
    sim_finish(sim, ann1);
    sim_decide(sim);
    assert_true(ann2->held && !bob2->held);
    sim_finish(sim, bob1);
    sim_decide(sim);
    assert_int_equal(bob2->held, 1);
    sim_free(sim);
}

static void fair_splits_by_user_and_then_by_job(void **state UNUSED)
{
    struct sim *sim = sim_new(NULL, "<allocations><queue name='ann'/><queue name='bob'/></allocations>");
    sim_nodes(sim, 10, 10, 10);
    struct sim_app *ann = sim_app(sim, "root.ann", "ann");
    sim_ask(sim, ann, 100000, 1, 1);
    sim_decide(sim);
    assert_int_equal(ann->held, 100);
    struct sim_app *bob1 = sim_app(sim, "root.bob", "bob");
    sim_ask(sim, bob1, 100000, 1, 1);
    sim_turn_over(sim, 100);
    assert_true(ann->held == 50 && bob1->held == 50);
    struct sim_app *bob2 = sim_app(sim, "root.bob", "bob");
    sim_ask(sim, bob2, 100000, 1, 1);
    sim_turn_over(sim, 100);
    assert_true(ann->held == 50 && bob1->held == 25 && bob2->held == 25);
    sim_free(sim);
}

static void fair_heeds_weights_minimums_and_maximums(void **state UNUSED)
{
    struct sim *sim = sim_new(
        NULL, "<allocations><queue name='a'><weight>3</weight></queue><queue name='b'/>"
              "<queue name='c'><minResources>40960 mb,0 vcores</minResources></queue>"
              "<queue name='d'><weight>9</weight><maxResources>20%</maxResources></queue></allocations>");
    const char *queues[] = {"root.a", "root.b", "root.c", "root.d"};
    const int expected[] = {30, 10, 40, 20};
    for (int i = 0; i < 4; i++)
        sim_ask(sim, sim_app(sim, queues[i], "ann"), 1000, 1, 1);
    sim_nodes(sim, 10, 10, 10);
    sim_decide(sim);
    for (int i = 0; i < 4; i++) {
        assert_int_equal(sim->apps[i].held, expected[i]);
        struct share_view view = scheduler_share_view(sim->s, scheduler_queue_find(sim->s, queues[i]), NULL);
        assert_int_equal(view.fair_share.amount[RESOURCE_MEMORY], expected[i] * 1024);
    }
    sim_free(sim);
}

static void an_am_that_has_not_started_competes_on_the_minimum_share(void **state UNUSED)
{
    struct sim *sim = sim_new(NULL, "<allocations><queue name='a'><weight>100</weight></queue>"
                                    "<queue name='b'><weight>0</weight><minResources>4096 mb,4 "
                                    "vcores</minResources></queue></allocations>");
    sim_nodes(sim, 1, 10, 10);
    sim_ask(sim, sim_app(sim, "root.a", "ann"), 1000, 1, 1);
    sim_decide(sim);
    struct sim_app *b = sim_app_with_am(sim, "root.b", "bob", 1);
    sim_ask(sim, b, 1, 1, 1);
    sim_turn_over(sim, 1);
    assert_int_equal(b->held, 1);
    sim_free(sim);
}

static void hierarchical_drf_starves_no_queue(void **state UNUSED)
{
    struct sim *sim = sim_new_with(
        "yarn.resource-types=gpu",
        "<allocations><defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>"
        "<queue name='n1'/><queue name='n2'><queue name='n21'/><queue name='n22'/></queue></allocations>",
        resource_of(1024, 0));
    const struct resource cpu = {{1024, 1, 0}}, gpu = {{1024, 0, 1}};
    struct sim_app *n1 = sim_app(sim, "root.n1", "ann"), *n21 = sim_app(sim, "root.n2.n21", "bob"),
                   *n22 = sim_app(sim, "root.n2.n22", "cat");
    sim_ask_for(sim, n1, (struct ask){{.size = gpu}, PLACE_ANY, 100000, true, NULL});
    sim_ask_for(sim, n21, (struct ask){{.size = cpu}, PLACE_ANY, 100000, true, NULL});
    sim_ask_for(sim, n22, (struct ask){{.size = gpu}, PLACE_ANY, 100000, true, NULL});
    sim_node_in(sim, "", "/r", (struct resource){{1024 * 1024, 10, 10}});
    sim_decide(sim);
    for (int i = 0; i < 200; i++) {
        assert_int_equal(n1->held, 5);
        assert_int_equal(n21->held, 10);
        assert_int_equal(n22->held, 5);
        if (i % 3 == 0)
            sim_release(sim, sim_oldest(n21));
        sim_turn_over(sim, 1);
    }
    sim_free(sim);
}

static void a_refresh_keeps_the_running_applications(void **state UNUSED)
{
    struct sim *sim =
        sim_new("root.queues=a,b\nroot.a.capacity=20\nroot.a.maximum-capacity=20\nroot.b.capacity=80", NULL);
    sim_nodes(sim, 1, 10, 10);
    struct sim_app *app = sim_app(sim, "root.a", "ann");
    sim_ask(sim, app, 100, 1, 1);
    sim_decide(sim);
    assert_int_equal(app->held, 2);
    assert_int_equal(sim_reconfigure(sim, "root.queues=b,c\nroot.b.capacity=50\nroot.c.capacity=50", NULL),
                     -EBUSY);
    assert_null(scheduler_queue_find(sim->s, "root.c"));
    assert_int_equal(
        sim_reconfigure(
            sim, "root.queues=c,a\nroot.a.capacity=50\nroot.a.maximum-capacity=50\nroot.c.capacity=50", NULL),
        0);
    sim_decide(sim);
    assert_int_equal(app->held, 5);
    assert_null(scheduler_queue_find(sim->s, "root.b"));

    struct sim_app *next = sim_app(sim, "root.a", "bob");
    sim_ask(sim, next, 100, 1, 1);
    sim_decide(sim);
    assert_int_equal(next->held, 0);
    sim_ask(sim, app, 0, 1, 1);
    assert_int_equal(scheduler_app_move(sim->s, app->sched, scheduler_queue_find(sim->s, "root.c")), 0);
    sim_decide(sim);
    assert_int_equal(next->held, 5);
    sim_free(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drf_gives_three_and_two),
        cmocka_unit_test(use_beyond_the_allocation_is_charged),
        cmocka_unit_test(fifo_serves_the_oldest_first),
        cmocka_unit_test(a_users_blocked_application_lends_its_place_to_no_other),
        cmocka_unit_test(the_memory_only_calculator_ignores_vcores),
        cmocka_unit_test(capacity_is_elastic_up_to_the_maximum_and_returns_as_tasks_end),
        cmocka_unit_test(a_user_stops_one_container_past_the_factor),
        cmocka_unit_test(a_held_back_application_counts_its_user_only_beside_one_that_runs),
        cmocka_unit_test(a_cluster_that_fills_up_leaves_few_remainders),
        cmocka_unit_test(in_a_full_cluster_a_container_takes_the_gap_of_its_own_shape),
        cmocka_unit_test(active_users_split_a_queue_down_to_the_minimum_percent),
        cmocka_unit_test(the_am_share_admits_the_first_and_holds_the_second),
        cmocka_unit_test(running_applications_are_limited_by_queue_and_by_user),
        cmocka_unit_test(fair_splits_by_user_and_then_by_job),
        cmocka_unit_test(fair_heeds_weights_minimums_and_maximums),
        cmocka_unit_test(an_am_that_has_not_started_competes_on_the_minimum_share),
        cmocka_unit_test(hierarchical_drf_starves_no_queue),
        cmocka_unit_test(a_refresh_keeps_the_running_applications),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
