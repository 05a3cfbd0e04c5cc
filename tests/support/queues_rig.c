#include "tests/support/queues_rig.h"

#include <errno.h>

struct problems queue_problems;

static struct queue_tree *trees[64];
static size_t tree_count;
static struct arena texts;

int queues_tear_down(UNUSED void **state)
{
    while (tree_count > 0)
        queue_tree_free(trees[--tree_count]);
    problems_fini(&queue_problems);
    arena_fini(&texts);
    return 0;
}

struct queue_tree *accepted(const char *settings, const char *allocations)
{
    struct error err = {0};
    problems_fini(&queue_problems);
    assert_true(tree_count < ARRAY_LEN(trees));
    int rc = queue_tree_from_text(settings, allocations, &queue_problems, &trees[tree_count]);
    problems_verdict(&queue_problems, &err);
    assert_string_equal(err.text, "");
    assert_int_equal(rc, 0);
    return trees[tree_count++];
}

void refused(const char *settings, const char *allocations, const char *message)
{
    struct queue_tree *tree = NULL;
    problems_fini(&queue_problems);
    int rc = queue_tree_from_text(settings, allocations, &queue_problems, &tree);
    queue_tree_free(tree);
    expect_problem(SEVERITY_ERROR, message);
    assert_int_equal(rc, -EINVAL);
}

void expect_problem(enum severity severity, const char *message)
{
    const char *all = "";
    for (const struct problem *problem = queue_problems.first; problem; problem = problem->next)
        if (problem->severity == severity)
            all = arena_printf(&texts, "%s%s:%d: %s\n", all, problem->file, problem->line, problem->message);
    expect_within(all, message);
}

void expect_within(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text);
}

const struct queue_spec *queue_at(const struct queue_tree *tree, const char *path)
{
    const struct queue_spec *queue = queue_tree_at(tree, path);
    assert_non_null(queue);
    return queue;
}

struct quota quota_at(const struct queue_tree *tree, const char *path, const char *label,
                      struct resource total)
{
    struct quota *quotas = ARENA_ARRAY(&texts, struct quota, tree->queue_count);
    queue_tree_quotas(tree, label, &total, quotas);
    return quotas[queue_at(tree, path)->index];
}

const char *placed(const struct queue_tree *tree, const char *user, const char *const *groups,
                   const char *queue)
{
    struct placement placement;
    struct error err;
    if (queue_tree_place(tree, &(struct placement_request){{user, groups}, queue, "job"}, &placement, &err) <
        0)
        return arena_printf(&texts, "rejected: %s", err.text);
    assert_ptr_equal(placement.leaf, queue_tree_at(tree, placement.path));
    return arena_strdup(&texts, placement.path);
}

const struct queue_spec *created(struct queue_tree *tree, const char *path)
{
    const struct queue_spec *leaf = NULL;
    struct error err = {0};
    queue_tree_create(tree, path, &leaf, &err);
    assert_string_equal(err.text, "");
    assert_ptr_equal(leaf, queue_at(tree, path));
    return leaf;
}
