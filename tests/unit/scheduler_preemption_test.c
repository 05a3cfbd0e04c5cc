/* Preemption under Capacity and Fair. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/buf.h"
#include "tests/support/sched_rig.h"

#define MONITOR "yarn.resourcemanager.monitor.capacity.preemption."
#define PREEMPTING                                                                                           \
    "yarn.resourcemanager.scheduler.monitor.enable=true\n" MONITOR "total_preemption_per_round=1\n" MONITOR  \
    "natural_termination_factor=1\n"
#define HALVES                                                                                               \
    PREEMPTING "root.queues=a,b\nroot.a.capacity=50\nroot.b.capacity=50\nroot.a.user-limit-factor=2\nroot."  \
               "b.user-limit-factor=2\n"
#define FAIR_PREEMPTING "yarn.scheduler.fair.preemption=true\n"
#define AM_PREEMPTION "yarn.scheduler.fair.am.preemption"
#define WITHIN PREEMPTING MONITOR "intra-queue-preemption.enabled=true\nroot.queues=a\nroot.a.capacity=100\n"

static struct sim_app *fill(struct sim *sim, const char *queue, const char *user, int gb)
{
    struct sim_app *app = sim_app(sim, queue, user);
    sim_ask(sim, app, 1000, gb, 1);
    sim_decide(sim);
    return app;
}

static int doomed(const struct sim_app *app)
{
    return scheduler_app_view(app->sched).doomed;
}

static void borrowed_capacity_returns_after_a_warning(void **state UNUSED)
{
    struct sim *sim = sim_new(HALVES, NULL);
    sim_nodes(sim, 2, 10, 10);
    struct sim_app *a = fill(sim, "root.a", "ann", 1);
    sim_advance(sim, 60000);
    struct sim_app *b = sim_app(sim, "root.b", "bob");
    sim_ask(sim, b, 4, 1, 1);
    sim_advance(sim, 3000);
    assert_int_equal(doomed(a), 4);
    assert_true(scheduler_wait(sim->s, b->sched).is_preempting);
    sim_advance(sim, 14000);
    assert_int_equal(a->preempted, 0);
    sim_advance(sim, 1000);
    assert_true(a->preempted == 4 && b->held == 4 && a->held == 16);

    sim_ask(sim, b, 1000, 1, 1);
    sim_advance(sim, 600000);
    assert_true(a->held == 10 && b->held == 10 && a->preempted == 10 && b->preempted == 0);
    sim_free(sim);
}

static void the_doomed_are_pardoned_when_room_appears_or_the_ask_goes(void **state UNUSED)
{
    struct sim *sim = sim_new(HALVES, NULL);
    sim_nodes(sim, 2, 10, 10);
    struct sim_app *a = fill(sim, "root.a", "ann", 1), *b = sim_app(sim, "root.b", "bob");
    sim_ask(sim, b, 4, 1, 1);
    sim_advance(sim, 3000);
    sim_turn_over(sim, 3);
    sim_advance(sim, 3000);
    assert_true(b->held == 3 && doomed(a) == 1);
    sim_ask(sim, b, 0, 1, 1);
    sim_advance(sim, 60000);
    assert_true(doomed(a) == 0 && a->preempted == 0);
    sim_free(sim);
}

static void only_a_part_of_what_is_owed_is_doomed_at_a_time(void **state UNUSED)
{
    struct sim *sim = sim_new(HALVES MONITOR "natural_termination_factor=0.2", NULL);
    sim_nodes(sim, 10, 10, 10);
    struct sim_app *a = fill(sim, "root.a", "ann", 1), *b = fill(sim, "root.b", "bob", 1);
    sim_advance(sim, 14000);
    assert_true(doomed(a) == 10 && a->preempted == 0);
    sim_advance(sim, 7000);
    assert_true(a->preempted == 10 && doomed(a) == 8);
    sim_advance(sim, 600000);
    assert_in_range(a->held, 54, 55); /* Within max_ignored_over_capacity, it stops. */
    assert_int_equal(b->held, a->preempted);
    sim_free(sim);
}

static void the_limit_for_a_round_is_applied_before_that_part(void **state UNUSED)
{
    struct sim *sim = sim_new(
        HALVES MONITOR "natural_termination_factor=0.2\n" MONITOR "total_preemption_per_round=0.1", NULL);
    sim_nodes(sim, 10, 10, 10);
    struct sim_app *a = fill(sim, "root.a", "ann", 1);
    fill(sim, "root.b", "bob", 1);
    sim_advance(sim, 14000);
    assert_int_equal(doomed(a), 2);
    sim_free(sim);
}

static void fair_spares_the_ams_of_the_queues_that_say_so(void **state UNUSED)
{
    static const struct {
        const char *settings;
        int preempted;
    } cases[] = {
        {FAIR_PREEMPTING, 2},
        {FAIR_PREEMPTING AM_PREEMPTION "=false", 0},
        {FAIR_PREEMPTING AM_PREEMPTION ".root.a=false", 0},
        {FAIR_PREEMPTING AM_PREEMPTION ".root.b=false", 2},
        {FAIR_PREEMPTING AM_PREEMPTION "=false\n" AM_PREEMPTION ".root.a=true", 2},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct sim *sim = sim_new(
            cases[i].settings, "<allocations><queue name='a'/><queue name='b'><minResources>2048 mb,2 vcores"
                               "</minResources><minSharePreemptionTimeout>1</minSharePreemptionTimeout>"
                               "</queue></allocations>");
        sim_nodes(sim, 1, 4, 4);
        struct sim_app *a = sim_app(sim, "root.a", "ann");
        sim_ask_for(sim, a,
                    (struct ask){{.am = true, .size = resource_of(1024, 1)}, PLACE_ANY, 4, true, NULL});
        sim_decide(sim);
        fill(sim, "root.b", "bob", 1);
        sim_advance(sim, 60000);
        assert_int_equal(a->preempted, cases[i].preempted);
        sim_free(sim);
    }
}

/* The first 60 queues ask for what only the exempt queue holds. Their searches must not use up every round.
 */
static void fruitless_searches_do_not_starve_later_queues(void **state UNUSED)
{
    enum { HOPELESS = 60 };
    AUTO_BUF struct buf text = {0};
    buf_puts(&text,
             PREEMPTING MONITOR "monitoring_interval=10\n" MONITOR "max_wait_before_kill=10\nroot.queues=");
    for (int i = 0; i <= HOPELESS; i++)
        buf_printf(&text, "q%d,", i);
    buf_puts(
        &text,
        "exempt,hog\nroot.exempt.disable_preemption=true\nroot.exempt.capacity=1w\nroot.hog.capacity=1w\n"
        "root.exempt.user-limit-factor=-1\nroot.hog.user-limit-factor=-1\n");
    for (int i = 0; i <= HOPELESS; i++)
        buf_printf(&text, "root.q%d.capacity=10w\n", i);
    struct sim *sim = sim_new(buf_text(&text), NULL);
    sim_nodes(sim, 10, 20, 20);
    fill(sim, "root.exempt", "ann", 1);
    sim_nodes(sim, 1, 2, 2);
    sim_ask(sim, &sim->apps[0], 0, 1, 1);
    fill(sim, "root.hog", "ann", 1);
    struct sim_app *last = NULL;
    for (int i = 0; i <= HOPELESS; i++) {
        char queue[32];
        snprintf(queue, sizeof(queue), "root.q%d", i);
        last = sim_app(sim, queue, "bob");
        sim_ask(sim, last, 1, i < HOPELESS ? 3 : 1, 1);
    }
    sim_advance(sim, 1000);
    assert_int_equal(last->held, 1);
    sim_free(sim);
}

static void freed_room_is_held_for_one_large_container(void **state UNUSED)
{
    struct sim *sim = sim_new(HALVES, NULL);
    sim_nodes(sim, 1, 16, 16);
    struct sim_app *a = fill(sim, "root.a", "ann", 1), *b = sim_app(sim, "root.b", "bob");
    sim_ask(sim, b, 1, 6, 1);
    sim_advance(sim, 3000);
    sim_turn_over(sim, 2);
    assert_int_equal(a->held, 14);
    sim_advance(sim, 30000);
    assert_true(b->held == 1 && a->held == 10 && a->preempted == 4);
    sim_free(sim);
}

static void the_least_is_killed_and_an_am_last(void **state UNUSED)
{
    struct sim *sim = sim_new(HALVES, NULL);
    sim_nodes(sim, 1, 16, 16);
    struct sim_app *small = sim_app(sim, "root.a", "ann"), *large = sim_app(sim, "root.a", "ann"),
                   *master = sim_app(sim, "root.a", "ann");
    sim_ask(sim, small, 3, 2, 1);
    sim_ask(sim, large, 1, 9, 1);
    sim_ask_for(sim, master,
                (struct ask){{.am = true, .size = resource_of(1024, 1)}, PLACE_ANY, 1, true, NULL});
    sim_decide(sim);
    struct sim_app *b = sim_app(sim, "root.b", "bob");
    sim_ask(sim, b, 1, 1, 1);
    sim_advance(sim, 60000);
    assert_true(b->held == 1 && small->preempted == 1 && large->preempted == 0 && master->preempted == 0);
    sim_free(sim);
}

static void an_am_is_taken_when_nothing_else_is_left(void **state UNUSED)
{
    struct sim *sim = sim_new(HALVES, NULL);
    sim_nodes(sim, 1, 4, 4);
    for (int i = 0; i < 4; i++)
        sim_ask_for(sim, sim_app(sim, "root.a", "ann"),
                    (struct ask){{.am = true, .size = resource_of(1024, 1)}, PLACE_ANY, 1, true, NULL});
    sim_decide(sim);
    struct sim_app *b = sim_app(sim, "root.b", "bob");
    sim_ask(sim, b, 1, 1, 1);
    sim_advance(sim, 60000);
    assert_true(b->held == 1 && sim->apps[3].preempted == 1);
    sim_free(sim);
}

static void nothing_is_preempted_for_nobody(void **state UNUSED)
{
    struct sim *sim = sim_new(PREEMPTING "yarn.scheduler.capacity.resource-calculator=org.apache.hadoop.yarn."
                                         "util.resource.DominantResourceCalculator\n"
                                         "root.queues=a,b,c\nroot.a.capacity=1\nroot.a.user-limit-factor="
                                         "100\nroot.b.capacity=19\nroot.c.capacity=80",
                              NULL);
    sim_nodes(sim, 3, 56, 16);
    struct sim_app *a = fill(sim, "root.a", "ann", 2);
    sim_advance(sim, 600000);
    assert_true(a->held == 48 && a->preempted == 0 && doomed(a) == 0);
    sim_free(sim);
}

static void a_guarantee_under_one_vcore_is_defended(void **state UNUSED)
{
    struct sim *sim =
        sim_new(PREEMPTING
                "yarn.scheduler.capacity.resource-calculator=org.apache.hadoop.yarn.util.resource."
                "DominantResourceCalculator\n"
                "root.queues=a,c\nroot.a.capacity=1\nroot.c.capacity=99\nroot.c.user-limit-factor=2\n" MONITOR
                "max_ignored_over_capacity=0",
                NULL);
    sim_nodes(sim, 3, 56, 16);
    fill(sim, "root.c", "cat", 2);
    struct share_view view = scheduler_share_view(sim->s, scheduler_queue_find(sim->s, "root.a"), NULL);
    assert_int_equal(view.guarantee.amount[RESOURCE_VCORES], 0);
    struct sim_app *a = fill(sim, "root.a", "ann", 1);
    sim_turn_over(sim, 1);
    sim_advance(sim, 600000);
    assert_true(a->held == 1 && a->preempted == 0);
    sim_free(sim);
}

static void a_queue_can_be_exempt(void **state UNUSED)
{
    struct sim *sim = sim_new(HALVES "root.a.disable_preemption=true", NULL);
    sim_nodes(sim, 1, 10, 10);
    struct sim_app *a = fill(sim, "root.a", "ann", 1), *b = fill(sim, "root.b", "bob", 1);
    sim_advance(sim, 600000);
    assert_true(a->held == 10 && b->held == 0);
    sim_free(sim);
}

static void a_sibling_gives_way_under_their_parents_maximum(void **state UNUSED)
{
    struct sim *sim =
        sim_new(PREEMPTING
                "root.queues=p,q\nroot.q.capacity=50\nroot.p.capacity=50\nroot.p.maximum-capacity=50\n"
                "root.p.queues=a,b\nroot.p.a.capacity=50\nroot.p.b.capacity=50\nroot.p.a.user-limit-factor=2",
                NULL);
    sim_nodes(sim, 4, 10, 10);
    struct sim_app *a = fill(sim, "root.p.a", "ann", 1), *b = fill(sim, "root.p.b", "bob", 1);
    assert_true(a->held == 20 && b->held == 0);
    sim_advance(sim, 600000);
    assert_true(a->held == 10 && b->held == 10 && a->preempted == 10);
    sim_free(sim);
}

static void within_a_queue_priority_takes_from_the_same_user(void **state UNUSED)
{
    struct sim *sim = sim_new(WITHIN, NULL);
    sim_nodes(sim, 1, 10, 10);
    struct sim_app *low = fill(sim, "root.a", "ann", 1), *high = sim_app(sim, "root.a", "ann");
    sim_ask(sim, high, 3, 1, 1);
    sim_advance(sim, 120000);
    assert_int_equal(high->held, 0);
    scheduler_app_prioritize(sim->s, high->sched, 5);
    sim_advance(sim, 120000);
    assert_true(high->held == 3 && low->preempted == 3);
    sim_free(sim);
}

static void within_a_queue_users_come_to_their_limits(void **state UNUSED)
{
    struct sim *sim = sim_new(WITHIN "root.a.minimum-user-limit-percent=50", NULL);
    sim_nodes(sim, 2, 10, 10);
    struct sim_app *ann = fill(sim, "root.a", "ann", 1), *bob = fill(sim, "root.a", "bob", 1);
    sim_advance(sim, 600000);
    assert_true(ann->held == 10 && bob->held == 10 && ann->preempted == 10 && bob->preempted == 0);
    sim_free(sim);
}

static void fair_preempts_for_the_minimum_share_after_its_timeout(void **state UNUSED)
{
    struct sim *sim =
        sim_new("yarn.scheduler.fair.preemption=true",
                "<allocations><queue name='a'/><queue name='b'><minResources>3072 mb,3 vcores</minResources>"
                "<minSharePreemptionTimeout>30</minSharePreemptionTimeout></queue></allocations>");
    sim_nodes(sim, 2, 10, 10);
    struct sim_app *a = fill(sim, "root.a", "ann", 1), *b = fill(sim, "root.b", "bob", 1);
    sim_advance(sim, 29000);
    assert_int_equal(doomed(a), 0);
    sim_advance(sim, 15000);
    assert_true(doomed(a) == 3 && a->preempted == 0);
    sim_advance(sim, 600000);
    assert_true(b->held == 3 && a->preempted == 3);
    sim_free(sim);
}

static void fair_preempts_up_to_the_threshold_of_the_fair_share(void **state UNUSED)
{
    struct sim *sim =
        sim_new("yarn.scheduler.fair.preemption=true",
                "<allocations><defaultFairSharePreemptionTimeout>10</defaultFairSharePreemptionTimeout>"
                "<defaultFairSharePreemptionThreshold>0.8</defaultFairSharePreemptionThreshold>"
                "<queue name='a'/><queue name='b'/></allocations>");
    sim_nodes(sim, 2, 10, 10);
    struct sim_app *a = fill(sim, "root.a", "ann", 1), *b = fill(sim, "root.b", "bob", 1);
    sim_advance(sim, 600000);
    assert_true(b->held == 8 && a->preempted == 8 && b->preempted == 0);
    sim_free(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(borrowed_capacity_returns_after_a_warning),
        cmocka_unit_test(the_doomed_are_pardoned_when_room_appears_or_the_ask_goes),
        cmocka_unit_test(only_a_part_of_what_is_owed_is_doomed_at_a_time),
        cmocka_unit_test(the_limit_for_a_round_is_applied_before_that_part),
        cmocka_unit_test(fair_spares_the_ams_of_the_queues_that_say_so),
        cmocka_unit_test(fruitless_searches_do_not_starve_later_queues),
        cmocka_unit_test(freed_room_is_held_for_one_large_container),
        cmocka_unit_test(the_least_is_killed_and_an_am_last),
        cmocka_unit_test(an_am_is_taken_when_nothing_else_is_left),
        cmocka_unit_test(nothing_is_preempted_for_nobody),
        cmocka_unit_test(a_guarantee_under_one_vcore_is_defended),
        cmocka_unit_test(a_queue_can_be_exempt),
        cmocka_unit_test(a_sibling_gives_way_under_their_parents_maximum),
        cmocka_unit_test(within_a_queue_priority_takes_from_the_same_user),
        cmocka_unit_test(within_a_queue_users_come_to_their_limits),
        cmocka_unit_test(fair_preempts_for_the_minimum_share_after_its_timeout),
        cmocka_unit_test(fair_preempts_up_to_the_threshold_of_the_fair_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
