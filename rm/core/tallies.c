/* Counts each queue's applications since the start. As in YARN, one that is moved counts as submitted where
 * it came, and as ended where it ended. */
#include <string.h>

#include "rm/core/state.h"

struct entry {
    struct tally tally;
    char path[];
};

static bool has_path(const void *entry, const void *path)
{
    return strcmp(((const struct entry *)entry)->path, path) == 0;
}

static struct entry *entry_find(const struct core *core, const char *path)
{
    return table_find(&core->tallies, hash_string(path), has_path, path);
}

static struct entry *entry_add(struct core *core, const char *path)
{
    struct entry *entry = calloc(1, sizeof(*entry) + strlen(path) + 1);
    if (!entry || table_add(&core->tallies, hash_string(path), entry) < 0) {
        free(entry);
        return NULL;
    }
    memcpy(entry->path, path, strlen(path) + 1);
    return entry;
}

void tally_app(struct core *core, const struct app *app)
{
    for (const struct queue_spec *spec = queue_spec_of(app->run->queue); spec; spec = spec->parent) {
        struct entry *entry = entry_find(core, spec->path);
        if (!entry && !(entry = entry_add(core, spec->path)))
            continue;
        entry->tally.submitted += app->finish_ms == 0;
        entry->tally.completed += app->state == APP(FINISHED);
        entry->tally.killed += app->state == APP(KILLED);
        entry->tally.failed += app->state == APP(FAILED);
    }
}

struct tally tally_of(const struct core *core, const struct queue_spec *queue)
{
    const struct entry *entry = entry_find(core, queue->path);
    return entry ? entry->tally : (struct tally){0};
}

void tallies_prune(struct core *core)
{
    struct table kept = {0};
    TABLE_EACH(entry, &core->tallies, struct entry) {
        if (!scheduler_queue_find(core->scheduler, entry->path) ||
            table_add(&kept, hash_string(entry->path), entry) < 0)
            free(entry);
    }
    table_fini(&core->tallies);
    core->tallies = kept;
}

void tallies_fini(struct core *core)
{
    TABLE_EACH(entry, &core->tallies, struct entry)
        free(entry);
    table_fini(&core->tallies);
}
