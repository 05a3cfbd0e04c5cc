/* Containers that grow and shrink. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/support/sched_rig.h"

#define TWO_QUEUES "root.queues=a,b\nroot.a.capacity=50\nroot.b.capacity=50\n"

static struct sim *sim;

/* Returns the first of them. */
static struct sim_container *run(struct sim_app *app, int count, int gb)
{
    sim_ask(sim, app, count, gb, 1);
    sim_decide(sim);
    assert_int_equal(app->held, count);
    return sim_oldest(app);
}

static void resize(struct sim_container *container, int gb, int vcores)
{
    struct resource size = resource_of(gb * 1024, vcores);
    assert_int_equal(scheduler_resize(sim->s, &container->sched, &size), 0);
    sim_decide(sim);
}

static void release_oldest(const struct sim_app *app)
{
    sim_release(sim, sim_oldest(app));
    sim_decide(sim);
}

static int64_t gb_of(const struct sim_container *container)
{
    return scheduler_container_key(&container->sched)->size.amount[RESOURCE_MEMORY] / 1024;
}

static int64_t pending_gb(const struct sim_app *app)
{
    return scheduler_app_view(app->sched).standing.pending.amount[RESOURCE_MEMORY] / 1024;
}

static void every_policy_resizes_at_once_where_there_is_room(void **state UNUSED)
{
    static const char *const policies[][2] = {
        {"", NULL},
        {"yarn.resourcemanager.scheduler.class=org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo."
         "FifoScheduler\n",
         NULL},
        {"root.queues=default\nroot.default.capacity=100\n", NULL},
        {"", "<allocations><queue name='default'/></allocations>"},
    };
    unsigned kinds = 0;
    for (size_t i = 0; i < ARRAY_LEN(policies); i++) {
        sim = sim_new(policies[i][0], policies[i][1]);
        kinds |= 1U << sim->tree->kind;
        sim_nodes(sim, 1, 8, 8);
        struct sim_app *app = sim_app(sim, "root.default", "ann");
        struct sim_app *other = sim_app(sim, "root.default", "ann");
        struct sim_container *container = run(app, 1, 1);
        resize(container, 8, 2);
        assert_int_equal(gb_of(container), 8);
        assert_int_equal(scheduler_app_view(app->sched).standing.containers, 1);
        sim_ask(sim, other, 8, 1, 1);
        resize(container, 3, 1);
        assert_int_equal(other->held, 5);
        assert_int_equal(app->grown, 1);
        sim_free(sim);
    }
    assert_int_equal(__builtin_popcount(kinds), ARRAY_LEN(policies));
}

static void room_on_another_node_of_the_host_does_not_serve(void **state UNUSED)
{
    sim = sim_new("", NULL);
    sim_nodes(sim, 1, 4, 4);
    struct sim_app *app = sim_app(sim, "root.default", "ann"), *other = sim_app(sim, "root.default", "bob");
    struct sim_container *container = run(app, 1, 2);
    run(other, 1, 2);
    struct sim_node *twin = &sim->nodes[sim->node_count++];
    struct node_options options = {"h0", "/default-rack", NULL, resource_of(16384, 16), twin};
    assert_int_equal(scheduler_node_add(sim->s, &options, &twin->sched), 0);

    resize(container, 4, 1);
    assert_int_equal(gb_of(container), 2);
    assert_true(scheduler_wait(sim->s, app->sched).is_increase);
    release_oldest(other);
    assert_int_equal(gb_of(container), 4);
    assert_int_equal(pending_gb(app), 0);
    sim_free(sim);
}

static void small_asks_do_not_starve_an_increase(void **state UNUSED)
{
    static const char *const policies[] = {"", "root.queues=default\nroot.default.capacity=100\n"};
    for (size_t i = 0; i < ARRAY_LEN(policies); i++) {
        sim = sim_new(policies[i], NULL);
        sim_nodes(sim, 1, 12, 12);
        struct sim_app *app = sim_app(sim, "root.default", "ann");
        struct sim_app *other = sim_app(sim, "root.default", "bob");
        struct sim_container *container = run(app, 1, 1);
        sim_ask(sim, other, 1000, 1, 1);
        sim_decide(sim);
        resize(container, 4, 1);
        for (int ended = 0; ended < 3; ended++) {
            assert_int_equal(gb_of(container), 1);
            release_oldest(other);
        }
        assert_int_equal(gb_of(container), 4);
        sim_free(sim);
    }
}

static void an_increase_comes_before_the_asks_of_its_priority(void **state UNUSED)
{
    sim = sim_new("", NULL);
    sim_nodes(sim, 1, 4, 4);
    struct sim_app *app = sim_app(sim, "root.default", "ann");
    run(app, 4, 1);
    struct sim_container *last = CONTAINER_OF(app->containers.prev, struct sim_container, in_app);
    sim_ask(sim, app, 100, 1, 1);
    resize(last, 2, 1);
    release_oldest(app);
    assert_int_equal(gb_of(last), 2);
    sim_free(sim);
}

static void an_increase_does_not_pass_those_before_it(void **state UNUSED)
{
    sim = sim_new("", NULL);
    sim_nodes(sim, 1, 8, 8);
    struct sim_app *rich = sim_app(sim, "root.default", "ann"), *poor = sim_app(sim, "root.default", "bob");
    struct sim_container *container = run(rich, 1, 6);
    run(poor, 2, 1);
    sim_ask(sim, poor, 3, 1, 1);
    resize(container, 7, 1);
    for (int ended = 0; ended < 3; ended++)
        release_oldest(poor);
    assert_int_equal(gb_of(container), 6);
    release_oldest(poor);
    assert_int_equal(gb_of(container), 7);
    sim_free(sim);
}

static void the_limits_of_the_queue_and_the_user_hold(void **state UNUSED)
{
    sim = sim_new(TWO_QUEUES "root.a.maximum-capacity=50\nroot.a.user-limit-factor=9\n"
                             "root.b.user-limit-factor=0.25\n",
                  NULL);
    sim_nodes(sim, 1, 16, 16);
    struct sim_app *a = sim_app(sim, "root.a", "ann"), *b = sim_app(sim, "root.b", "bob");
    struct sim_container *of_a = run(a, 1, 4), *of_b = run(b, 1, 3);
    resize(of_a, 9, 1);
    resize(of_b, 4, 1);
    assert_int_equal(sim_reason(sim, a), WAIT_QUEUE_AT_MAX);
    assert_int_equal(sim_reason(sim, b), WAIT_USER_LIMIT_FACTOR);
    assert_int_equal(a->grown + b->grown, 0);
    resize(of_a, 8, 1);
    assert_int_equal(gb_of(of_a), 8);
    assert_int_equal(pending_gb(a), 0);
    sim_free(sim);
}

static void an_increase_ends_with_its_container_and_frees_what_was_held(void **state UNUSED)
{
    sim = sim_new("", NULL);
    sim_nodes(sim, 1, 8, 8);
    struct sim_app *app = sim_app(sim, "root.default", "ann"), *other = sim_app(sim, "root.default", "bob");
    struct sim_container *container = run(app, 1, 1);
    run(other, 5, 1);
    resize(container, 5, 1);
    sim_ask(sim, other, 100, 1, 1);
    sim_decide(sim);
    assert_int_equal(other->held, 5);
    assert_int_equal(pending_gb(app), 4);
    release_oldest(app);
    assert_int_equal(other->held, 8);
    assert_int_equal(scheduler_app_view(app->sched).entries, 0);
    sim_free(sim);
}

static void a_starved_queue_preempts_for_an_increase_on_its_node(void **state UNUSED)
{
    sim = sim_new(
        TWO_QUEUES "root.b.user-limit-factor=9\nyarn.resourcemanager.scheduler.monitor.enable=true\n", NULL);
    sim_nodes(sim, 3, 4, 4);
    struct sim_app *a = sim_app(sim, "root.a", "ann"), *b = sim_app(sim, "root.b", "bob");
    struct sim_container *container = run(a, 1, 1);
    run(b, 11, 1);
    resize(container, 3, 1);
    sim_advance(sim, 60000);
    assert_int_equal(gb_of(container), 3);
    assert_int_equal(b->preempted, 2);
    sim_free(sim);
}

static void a_borrower_grows_in_lent_room(void **state UNUSED)
{
    sim = sim_new(TWO_QUEUES "root.a.accessible-node-labels= \n", NULL);
    struct sched_partition *spare;
    assert_int_equal(scheduler_partition_add(sim->s, "spare", false, &spare), 0);
    sim_nodes(sim, 1, 1, 1);
    sim_node_in(sim, "spare", "/r", resource_of(8192, 8));
    struct sim_container *container = run(sim_app(sim, "root.a", "ann"), 1, 2);
    resize(container, 4, 1);
    resize(container, 8, 1);
    assert_int_equal(gb_of(container), 8);
    sim_free(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_policy_resizes_at_once_where_there_is_room),
        cmocka_unit_test(room_on_another_node_of_the_host_does_not_serve),
        cmocka_unit_test(small_asks_do_not_starve_an_increase),
        cmocka_unit_test(an_increase_comes_before_the_asks_of_its_priority),
        cmocka_unit_test(an_increase_does_not_pass_those_before_it),
        cmocka_unit_test(the_limits_of_the_queue_and_the_user_hold),
        cmocka_unit_test(an_increase_ends_with_its_container_and_frees_what_was_held),
        cmocka_unit_test(a_starved_queue_preempts_for_an_increase_on_its_node),
        cmocka_unit_test(a_borrower_grows_in_lent_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
