#include "rm/rules.h"

#include <errno.h>

#include "common/log.h"

void warnings_add(struct warnings *warnings, const struct problems *problems, struct arena *arena)
{
    size_t most = warnings->count;
    for (const struct problem *problem = problems->first; problem; problem = problem->next)
        most++;
    char **lines = ARENA_ARRAY(arena, char *, most + 1);
    if (!lines)
        return;
    for (size_t i = 0; i < warnings->count; i++)
        lines[i] = warnings->lines[i];
    warnings->lines = lines;
    for (const struct problem *problem = problems->first; problem; problem = problem->next) {
        if (problem->severity != SEVERITY_WARNING)
            continue;
        char *line = problem->line > 0
                         ? arena_printf(arena, "%s:%d: %s", problem->file, problem->line, problem->message)
                         : arena_printf(arena, "%s: %s", problem->file, problem->message);
        if (line) {
            log_warn("%s", line);
            lines[warnings->count++] = line;
        }
    }
}

int rules_load(struct config *config, const char *conf_dir, struct rules *rules, struct error *err)
{
    *rules = (struct rules){0};
    AUTO_PROBLEMS struct problems problems = {0};
    AUTO_ARENA struct arena arena = {0};
    int rc = queue_tree_load(config, conf_dir, &problems, &rules->tree);
    warnings_add(&(struct warnings){0}, &problems, &arena);
    if (rc < 0)
        return problems_verdict(&problems, err) < 0 ? rc : error_sys(err, rc, "reading the queues");
    if ((rc = access_from_config(config, &rules->access, err)) < 0)
        return rc;
    if (rules->tree->needs_groups &&
        (rc = group_rules_check(&rules->access.groups, "An ACL or a placement rule of the queues", err)) < 0)
        return rc;
    return host_lists_load(config, conf_dir, true, &rules->hosts, err);
}

void rules_fini(struct rules *rules)
{
    queue_tree_free(rules->tree);
    host_lists_free(rules->hosts);
    access_fini(&rules->access);
    *rules = (struct rules){0};
}
