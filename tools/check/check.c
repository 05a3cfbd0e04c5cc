/* heddle check */
#include "tools/check/draw.h"
#include "tools/check/examine.h"
#include "tools/cli/command.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"

static size_t count_of(const struct problems *problems, enum severity severity)
{
    size_t count = 0;
    for (const struct problem *problem = problems->first; problem; problem = problem->next)
        count += problem->severity == severity;
    return count;
}

static const char *severity_name(const struct problem *problem)
{
    return problem->severity == SEVERITY_ERROR ? "error" : "warning";
}

static const char *message_of(struct arena *arena, const struct problem *problem)
{
    if (problem->severity != SEVERITY_REFUSED)
        return problem->message;
    return text_or_empty(arena_printf(arena, "%s; Heddle's daemons will refuse this", problem->message));
}

static int print_json(struct arena *arena, const struct queue_tree *tree, const struct resource *cluster,
                      const struct problems *problems, struct error *err)
{
    json_t *list = json_array();
    for (const struct problem *problem = problems->first; problem; problem = problem->next)
        json_push(&list, json_pack("{ss so si so sb}", "severity", severity_name(problem), "file",
                                   json_text(problem->file), "line", problem->line, "message",
                                   json_text(message_of(arena, problem)), "stops_heddle",
                                   problem->severity != SEVERITY_WARNING));
    return json_print(json_pack("{sb ss? so so}", "ok", count_of(problems, SEVERITY_ERROR) == 0, "policy",
                                tree ? policy_name(tree->kind) : NULL, "queues",
                                tree ? tree_json(tree, cluster) : json_array(), "problems", list),
                      err);
}

/* The gravest come last, where the eye falls. */
static int print_problems(struct arena *arena, const struct problems *problems, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    for (enum severity severity = SEVERITY_WARNING; severity <= SEVERITY_ERROR; severity++)
        for (const struct problem *problem = problems->first; problem; problem = problem->next) {
            if (problem->severity != severity)
                continue;
            text_escape(&text, problem->file);
            if (problem->line)
                buf_printf(&text, ":%d", problem->line);
            buf_printf(&text, ": %s: ", severity_name(problem));
            text_escape(&text, message_of(arena, problem));
            buf_puts(&text, "\n");
        }
    size_t errors = count_of(problems, SEVERITY_ERROR), refused = count_of(problems, SEVERITY_REFUSED);
    size_t warnings = count_of(problems, SEVERITY_WARNING) + refused;
    buf_printf(&text, "%zu error%s, %zu warning%s", errors, errors == 1 ? "" : "s", warnings,
               warnings == 1 ? "" : "s");
    if (refused)
        buf_printf(&text, ", of which Heddle's daemons will refuse %zu", refused);
    if (text.failed)
        return error_sys(err, -ENOMEM, "listing the problems");
    puts(buf_text(&text));
    return 0;
}

static int report(const struct args *args, const struct queue_tree *tree, const struct resource *cluster,
                  const struct problems *problems, struct error *err)
{
    if (problems->arena.failed)
        return error_sys(err, -ENOMEM, "listing the problems");
    if (args_value(args, "--json"))
        return print_json(args->arena, tree, cluster, problems, err);
    int rc = tree ? tree_print(tree, cluster, err) : 0;
    if (tree)
        putchar('\n');
    return rc < 0 ? rc : print_problems(args->arena, problems, err);
}

static int run(const struct args *args, struct error *err)
{
    struct resource cluster = {{0}};
    const char *memory = args_value(args, "--memory");
    if (memory && memory_parse(memory, &cluster.amount[RESOURCE_MEMORY]) < 0)
        return error_set(err, BAD_USAGE, "--memory is \"%s\": expected a size such as 512g or 2t", memory);
    int rc = args_number(args, "--vcores", 1, INT32_MAX, &cluster.amount[RESOURCE_VCORES], err);
    if (rc < 0)
        return rc;

    AUTO_PROBLEMS struct problems problems = {0};
    struct queue_tree *tree = NULL;
    struct error failure;
    if (examine(args->operands[0], &problems, &tree, &failure) < 0)
        problems_add_error(&problems, SEVERITY_ERROR, args->operands[0], &failure);
    rc = report(args, tree, &cluster, &problems, err);
    queue_tree_free(tree);
    return rc < 0 ? rc : count_of(&problems, SEVERITY_ERROR) > 0;
}

const struct command check_command = {
    .name = "check",
    .operands = "PATH",
    .operand_count = 1,
    .summary = "Check a configuration directory or one XML file, and draw its queues",
    .details =
        "Lists errors, keys that Heddle does not act on, and likely misspellings. An error is what stock\n"
        "YARN refuses too, and makes the exit status 1. It contacts nothing and changes nothing.\n",
    .examples = "  heddle check /etc/hadoop/conf\n"
                "  heddle check capacity-scheduler.xml --memory 2t --vcores 512\n",
    .flags =
        (const struct flag[]){{"--memory", "SIZE", "The cluster's memory, to show limits as amounts", NULL},
                              {"--vcores", "N", "The cluster's vcores, likewise", NULL},
                              {0}},
    .reports = true,
    .run = run,
};
