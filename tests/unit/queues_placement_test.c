/* Placement, access, dynamic queues and refreshes under Capacity. */
#include "tests/support/queues_rig.h"

#include <errno.h>

#define TEAMS                                                                                                \
    "root.queues=default,ops,dev,users,flex\nroot.default.capacity=1w\nroot.ops.capacity=1w\n"               \
    "root.dev.capacity=1w\nroot.users.capacity=1w\nroot.flex.capacity=1w\n"                                  \
    "root.ops.queues=etl,al\nroot.ops.etl.capacity=50\nroot.ops.al.capacity=50\n"                            \
    "root.dev.queues=etl\nroot.dev.etl.capacity=100\n"                                                       \
    "root.users.auto-create-child-queue.enabled=true\nroot.users.leaf-queue-template.capacity=40\n"          \
    "root.flex.auto-queue-creation-v2.enabled=true\n"
#define V2 "auto-queue-creation-v2."
#define HALVES "root.queues=a,b\nroot.a.capacity=50\nroot.b.capacity=50\n"

static void names_are_short_or_full(UNUSED void **state)
{
    struct queue_tree *tree = accepted(TEAMS, NULL);
    assert_null(queue_problems.first);
    assert_false(tree->needs_groups);
    assert_string_equal(placed(tree, "bo", NULL, NULL), "root.default");
    assert_string_equal(placed(tree, "bo", NULL, "al"), "root.ops.al");
    assert_string_equal(placed(tree, "bo", NULL, "root.dev.etl"), "root.dev.etl");
    assert_string_equal(placed(tree, "bo", NULL, "flex.a.b"), "root.flex.a.b");
    static const char *const rejected[][2] = {
        {"etl", "ambiguous"},
        {"ops", "not a leaf"},
        {"nope", "unknown queue: nope"},
        {"root.ops.new", "does not create queues"},
        {"root.default.x", "is a leaf queue"},
        {"flex.a.b.c", "only 2 levels deep"},
        {"users.a.b", "only leaf queues"},
        {"flex..a", "illegal queue name"},
        {"flex.a\n", "illegal queue name"},
        {"flex.", "illegal queue name"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rejected); i++)
        expect_within(placed(tree, "bo", NULL, rejected[i][0]), rejected[i][1]);
    char name[5000] = "flex.";
    memset(name + strlen(name), 'x', 4000);
    expect_within(placed(tree, "bo", NULL, name), "rejected: unknown queue");
}

static void legacy_mappings_take_the_first_match(UNUSED void **state)
{
#define MAPPINGS                                                                                             \
    CAPACITY "queue-mappings=u:al:%secondary_group.%user, g:dev:%primary_group.etl, u:%user:users.%user\n"
    struct queue_tree *tree = accepted(TEAMS MAPPINGS, NULL);
    assert_true(tree->needs_groups);
    assert_string_equal(placed(tree, "al", WORDS("al", "wheel", "ops"), "default"), "root.ops.al");
    assert_string_equal(placed(tree, "al", WORDS("al"), "default"), "root.default");
    assert_string_equal(placed(tree, "bo", WORDS("ops", "dev"), ""), "root.ops.etl");
    assert_string_equal(placed(tree, "c.y", NULL, ""), "root.users.c_dot_y");
    assert_string_equal(placed(tree, "cy", NULL, "root.default"), "root.default");
    tree = accepted(TEAMS MAPPINGS CAPACITY "queue-mappings-override.enable=true", NULL);
    assert_string_equal(placed(tree, "cy", NULL, "root.default"), "root.users.cy");
    tree =
        accepted(TEAMS "yarn.scheduler.queue-placement-rules.app-name=other:al,job:flex.%application", NULL);
    assert_string_equal(placed(tree, "cy", NULL, ""), "root.flex.job");
    refused(TEAMS CAPACITY "queue-mappings=u:al:etl", NULL, "ambiguous");
    refused(TEAMS CAPACITY "queue-mappings=u:al:default.%user", NULL, "root.default is a leaf");
    refused(TEAMS CAPACITY "queue-mappings=x:al:default", NULL, "x:al:default is not");
}

static void json_rules_skip_reject_and_set_the_default(UNUSED void **state)
{
#define JSON TEAMS CAPACITY "mapping-rule-format=json\n" CAPACITY "mapping-rule-json="
    struct queue_tree *tree = accepted(
        JSON "{\"rules\": [{\"type\": \"user\", \"matches\": \"eve\", \"policy\": \"reject\"},"
             "{\"type\": \"group\", \"matches\": \"dev\", \"policy\": \"setDefaultQueue\", \"value\": "
             "\"dev.etl\"},"
             "{\"type\": \"user\", \"matches\": \"*\", \"policy\": \"user\", \"parentQueue\": \"root.ops\"},"
             "{\"type\": \"user\", \"matches\": \"*\", \"policy\": \"user\", \"parentQueue\": \"root.flex\","
             " \"create\": false, \"fallbackResult\": \"placeDefault\"}]}",
        NULL);
    expect_within(placed(tree, "eve", NULL, ""), "mapping rule 1 rejects");
    assert_string_equal(placed(tree, "al", NULL, ""), "root.ops.al");
    assert_string_equal(placed(tree, "bo", WORDS("dev"), ""), "root.dev.etl");
    assert_string_equal(placed(tree, "bo", NULL, ""), "root.default");
    refused(JSON "{\"rules\": [{\"type\": \"user\", \"matches\": \"*\", \"policy\": \"custom\"}]}", NULL,
            "rule 1 lacks \"customPlacement\"");
    refused(JSON "{", NULL, "line 1 of the JSON");
}

static bool may_submit(const struct queue_tree *tree, const char *user, const char *const *groups,
                       const char *queue)
{
    struct placement_request request = {{user, groups}, queue, NULL};
    struct placement placement;
    assert_int_equal(queue_tree_place(tree, &request, &placement, NULL), 0);
    return placement_may_submit(tree, &placement, &request.who);
}

static void acls_add_up_towards_the_root(UNUSED void **state)
{
#define ACLS                                                                                                 \
    TEAMS "root.acl_submit_applications= \nroot.acl_administer_queue=boss\n"                                 \
          "root.ops.acl_submit_applications= ops,wheel\nroot.ops.al.acl_submit_applications=al,bo \n"        \
          "root.default.acl_submit_applications=*\nroot.flex." V2                                            \
          "parent-template.acl_submit_applications=cy\n"
    struct queue_tree *tree = accepted(ACLS "yarn.acl.enable=true", NULL);
    assert_true(tree->needs_groups);
    assert_true(may_submit(tree, "bo", NULL, "al") && may_submit(tree, "boss", NULL, "al"));
    assert_true(may_submit(tree, "cy", WORDS("cy", "wheel"), "al") &&
                may_submit(tree, "cy", NULL, "default"));
    assert_false(may_submit(tree, "ops", NULL, "al") || may_submit(tree, "cy", WORDS("al"), "al"));
    assert_true(may_submit(tree, "cy", NULL, "flex.p.q"));
    assert_false(may_submit(tree, "cy", NULL, "flex.q") || may_submit(tree, "bo", NULL, "flex.p.q"));
    assert_true(queue_may_submit(tree, created(tree, "root.flex.p.q"), &(struct identity){"cy", NULL}));
    assert_true(queue_may_administer(tree, queue_at(tree, "root.ops.al"), &(struct identity){"boss", NULL}));
    assert_false(queue_may_administer(tree, queue_at(tree, "root.ops.al"), &(struct identity){"al", NULL}));

    assert_true(may_submit(accepted(ACLS, NULL), "eve", NULL, "al"));
    expect_problem(SEVERITY_WARNING, "keeps nobody out, because yarn.acl.enable is false");
}

static void dynamic_queues_follow_their_templates(UNUSED void **state)
{
    struct queue_tree *tree =
        accepted(TEAMS "root.flex." V2 "template.capacity=3w\nroot.flex.own.capacity=1w\n"
                       "root.flex.*." V2 "leaf-template.max-parallel-apps=4\n",
                 NULL);
    assert_null(queue_problems.first);
    const struct queue_spec *leaf = created(tree, "root.flex.p.q"), *own = created(tree, "root.flex.own");
    assert_true(leaf->is_dynamic && leaf->parent->is_dynamic && leaf->parent->is_parent);
    assert_true(leaf->max_running_apps == 4 && own->max_running_apps == NO_LIMIT);
    assert_int_equal(leaf->user_limit_factor, NO_LIMIT);
    struct quota quota = quota_at(tree, leaf->path, "", resource_of(1000, 100));
    assert_true(quota.guarantee_milli.amount[RESOURCE_MEMORY] == 150000 && quota.am_share == MILLION);
    assert_string_equal(queue_limit_key(tree, leaf, LIMIT_QUEUE_RUNNING_APPS, NULL, NULL).text,
                        CAPACITY "root.flex.*." V2 "leaf-template.max-parallel-apps");
    assert_int_equal(created(tree, "root.users.al")->user_limit_factor, MILLION);
    assert_int_equal(quota_at(tree, "root.users.al", "", resource_of(1000, 1)).guarantee_milli.amount[0],
                     80000);
    expect_within(placed(tree, "bo", NULL, "al"), "ambiguous");
}

static void a_refused_creation_changes_nothing(UNUSED void **state)
{
    struct queue_tree *tree =
        accepted(TEAMS "root.flex." V2 "max-queues=1\n"
                       "root.users.auto-create-child-queue.fail-on-exceeding-parent-capacity=true",
                 NULL);
    created(tree, "root.users.a");
    created(tree, "root.users.b");
    size_t count = tree->queue_count;
    created(tree, "root.flex.p.q");
    queue_tree_undo_create(tree);
    assert_true(tree->queue_count == count && !queue_at(tree, "root.flex")->first_child);

    created(tree, "root.flex.one");
    const struct queue_spec *leaf;
    struct error err;
    assert_int_equal(queue_tree_create(tree, "root.flex.p.q", &leaf, &err), -EINVAL);
    expect_within(err.text, "may have only 1 children");
    assert_int_equal(queue_tree_create(tree, "root.users.c", &leaf, &err), -EINVAL);
    expect_within(err.text, "have all its capacity");
    assert_int_equal(tree->queue_count, count + 1);
    assert_null(queue_tree_at(tree, "root.flex.p"));
}

/* The context is the path of the one leaf that has applications. */
static bool is_busy(void *context, const char *path)
{
    return text_after(context, path) != NULL;
}

static bool is_idle(void *context, const char *path)
{
    return !is_busy(context, path);
}

static void idle_queues_go_and_busy_ones_carry_over(UNUSED void **state)
{
    struct queue_tree *tree = accepted(TEAMS, NULL);
    created(tree, "root.flex.idle.x");
    const struct queue_spec *busy = created(tree, "root.flex.p.q");
    assert_int_equal(queue_tree_remove_idle(tree, is_idle, "root.flex.p.q"), 2);
    queue_tree_sweep(tree);
    assert_ptr_equal(tree->queues[busy->index], busy);
    assert_ptr_equal(queue_at(tree, "root.flex")->first_child, busy->parent);

    struct queue_tree *next = accepted(TEAMS "root.flex.*." V2 "template.max-parallel-apps=2", NULL);
    assert_int_equal(queue_tree_succeed(next, tree, is_busy, "root.flex.p.q", &queue_problems), 0);
    assert_int_equal(queue_at(next, "root.flex.p.q")->max_running_apps, 2);
    next = accepted(TEAMS "root.flex." V2 "enabled=false", NULL);
    assert_int_equal(queue_tree_succeed(next, tree, is_busy, "root.flex.p.q", &queue_problems), -EINVAL);
    expect_problem(SEVERITY_ERROR, "root.flex.p has applications");
}

static void a_refresh_keeps_stocks_rules(UNUSED void **state)
{
#define WITHOUT_B "root.queues=a\nroot.a.capacity=100\n"
#define B_AS_PARENT HALVES "root.b.queues=c\nroot.b.c.capacity=100\n"
    static const struct {
        const char *next, *busy, *refusal;
    } cases[] = {
        {WITHOUT_B, "", "root.b cannot be removed until it is STOPPED"},
        {WITHOUT_B "root.b.state=STOPPED", "", NULL},
        {WITHOUT_B "root.b.state=STOPPED", "root.b", "while it has applications"},
        {B_AS_PARENT, "", "until it is STOPPED"},
        {B_AS_PARENT "root.b.state=STOPPED", "", NULL},
        {B_AS_PARENT "root.b.state=STOPPED", "root.b", "while it has applications"},
        {HALVES "root.a.maximum-allocation-mb=1024", "", "maximum-allocation-mb is \"1024\""},
        {HALVES DOMINANT, "", "without a restart"},
        {"", "", "scheduler.class"},
    };
    const struct queue_tree *running = accepted(HALVES, NULL);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        int rc = queue_tree_succeed(accepted(cases[i].next, NULL), running, is_busy, (void *)cases[i].busy,
                                    &queue_problems);
        assert_int_equal(rc, cases[i].refusal ? -EINVAL : 0);
        if (cases[i].refusal)
            expect_problem(SEVERITY_ERROR, cases[i].refusal);
    }
}

static void without_a_file_there_is_one_queue(UNUSED void **state)
{
    struct queue_tree *tree = accepted(NULL, NULL);
    assert_true(tree->kind == SCHEDULER_DRF && !tree->memory_only);
    assert_string_equal(placed(tree, "al", NULL, "default"), "root.default");
    expect_within(placed(tree, "al", NULL, "other"), "unknown queue: other");
    tree = accepted("yarn.resourcemanager.scheduler.class="
                    "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler",
                    NULL);
    assert_true(tree->kind == SCHEDULER_FIFO && tree->memory_only);
    assert_string_equal(placed(tree, "al", NULL, "other"), "root.default");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        QUEUES_TEST(names_are_short_or_full),
        QUEUES_TEST(legacy_mappings_take_the_first_match),
        QUEUES_TEST(json_rules_skip_reject_and_set_the_default),
        QUEUES_TEST(acls_add_up_towards_the_root),
        QUEUES_TEST(dynamic_queues_follow_their_templates),
        QUEUES_TEST(a_refused_creation_changes_nothing),
        QUEUES_TEST(idle_queues_go_and_busy_ones_carry_over),
        QUEUES_TEST(a_refresh_keeps_stocks_rules),
        QUEUES_TEST(without_a_file_there_is_one_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
