#include "tools/replay/backlog.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

/* Those who wait for one kind of container at one place. */
struct line {
    struct request_key key;
    const char *place;
    uint64_t hash;
    int64_t count;
    struct list spots;
};

struct spot {
    struct list in_line;
    struct line *line;
    struct batch *batch;
};

/* Containers that were asked for together. Its first spot is in the line for any place. */
struct batch {
    const struct trace_task *task;
    int64_t since_ms;
    int32_t count;
    size_t spot_count;
    struct spot spots[];
};

static struct line name_line(const struct request_key *key, const char *place)
{
    uint64_t hash = hash_more(hash_bytes(&key->size, sizeof(key->size)), (uint32_t)key->priority);
    return (struct line){.key = *key, .place = place, .hash = hash_more(hash, hash_string(place))};
}

static bool is_line(const void *line, const void *name)
{
    const struct line *a = line, *b = name;
    return a->key.priority == b->key.priority && resource_compare(&a->key.size, &b->key.size) == 0 &&
           strcmp(a->place, b->place) == 0;
}

static struct line *line_at(const struct backlog *backlog, const struct request_key *key, const char *place)
{
    struct line name = name_line(key, place);
    return table_find(&backlog->lines, name.hash, is_line, &name);
}

static struct line *line_add(struct backlog *backlog, const struct request_key *key, const char *place)
{
    struct line *line = malloc(sizeof(*line));
    if (!line)
        return NULL;
    *line = name_line(key, place);
    if (table_add(&backlog->lines, line->hash, line) == 0)
        return line;
    free(line);
    return NULL;
}

static bool stand_in_line(struct backlog *backlog, const struct request_key *key, struct batch *batch,
                          const char *place)
{
    struct line *line = line_at(backlog, key, place);
    for (size_t i = 0; i < batch->spot_count; i++)
        if (batch->spots[i].line == line)
            return true;
    if (!line && !(line = line_add(backlog, key, place)))
        return false;
    struct spot *spot = &batch->spots[batch->spot_count++];
    *spot = (struct spot){.line = line, .batch = batch};
    list_append(&line->spots, &spot->in_line);
    return true;
}

static int count_in_lines(const struct backlog *backlog, struct batch *batch, int32_t more)
{
    int rc = 0;
    batch->count += more;
    for (size_t i = 0; rc == 0 && i < batch->spot_count; i++) {
        struct line *line = batch->spots[i].line;
        line->count += more;
        struct ask ask = {line->key, line->place, (int32_t)MIN(line->count, INT32_MAX), true,
                          backlog->partition};
        rc = scheduler_ask(backlog->scheduler, backlog->app, &ask);
    }
    return rc;
}

static void batch_free(struct batch *batch)
{
    for (size_t i = 0; i < batch->spot_count; i++)
        list_remove(&batch->spots[i].in_line);
    free(batch);
}

int backlog_add(struct backlog *backlog, const struct request_key *key, const struct trace_task *task,
                int32_t count, int64_t now_ms)
{
    struct batch *batch = calloc(1, sizeof(*batch) + (1 + 2 * task->host_count) * sizeof(struct spot));
    if (!batch)
        return -ENOMEM;
    batch->task = task;
    batch->since_ms = now_ms;
    bool stands = stand_in_line(backlog, key, batch, PLACE_ANY);
    for (size_t i = 0; stands && i < task->host_count; i++)
        stands = stand_in_line(backlog, key, batch, task->hosts[i]->name) &&
                 stand_in_line(backlog, key, batch, task->hosts[i]->rack);
    if (stands)
        return count_in_lines(backlog, batch, count);
    batch_free(batch);
    return -ENOMEM;
}

int backlog_take(struct backlog *backlog, const struct request_key *key, const struct trace_host *host,
                 struct turn *turn)
{
    const char *places[NEARNESS_COUNT] = {host->name, host->rack, PLACE_ANY};
    const struct spot *first = NULL;
    for (enum nearness nearness = NEAR_HOST; !first && nearness < NEARNESS_COUNT; nearness++) {
        const struct line *line = line_at(backlog, key, places[nearness]);
        first = line ? LIST_HEAD_ITEM(&line->spots, struct spot, in_line) : NULL;
        turn->nearness = nearness;
    }
    assert(first);
    struct batch *batch = first->batch;
    turn->task = batch->task;
    turn->since_ms = batch->since_ms;
    int rc = count_in_lines(backlog, batch, -1);
    if (batch->count == 0)
        batch_free(batch);
    return rc;
}

void backlog_fini(struct backlog *backlog)
{
    TABLE_EACH(line, &backlog->lines, struct line) {
        for (const struct spot *spot; (spot = LIST_POP_ITEM(&line->spots, struct spot, in_line));)
            batch_free(spot->batch);
        free(line);
    }
    table_fini(&backlog->lines);
}
