/* Says in words why an application waits. */
#include "rm/core/handlers.h"

char *report_wait(const struct core *core, struct arena *arena, const struct app *app)
{
    if (!app->run)
        return NULL;
    const struct resource_types *types = &core->settings.types;
    struct wait wait = scheduler_wait(core->scheduler, app->run->sched);
    struct resource_text bound = resource_text(types, &wait.bound);
    const char *why = NULL;
    switch (wait.reason) {
    case WAIT_NONE:
        return NULL;
    case WAIT_NO_NODES:
        why = "no healthy NodeManager has registered";
        break;
    case WAIT_NO_NODE_LARGE_ENOUGH:
        why = arena_printf(arena, "no node is that large; the most that any has is %s", bound.text);
        break;
    case WAIT_QUEUE_AT_MAX:
        why = arena_printf(arena, "the maximum of queue %s leaves %s", scheduler_queue_view(wait.queue).path,
                           bound.text);
        break;
    case WAIT_POLICY_LIMIT:
        why = arena_printf(arena, "the policy of its queue leaves it %s", bound.text);
        break;
    case WAIT_NO_ROOM:
        why = arena_printf(arena, "no node has that much free; the most that any has is %s", bound.text);
        break;
    case WAIT_BLACKLIST:
        why = "every node with room is on its blacklist";
        break;
    case WAIT_LOCALITY:
        why = "it accepts only the hosts or racks that it named, and they have no room";
        break;
    }
    bool is_for_am = app_attempt(app)->state == ATTEMPT(SCHEDULED);
    return why ? arena_printf(arena, "Waiting for %s of %s: %s.",
                              is_for_am ? "its ApplicationMaster's container" : "a container",
                              resource_text(types, &wait.size).text, why)
               : NULL;
}
