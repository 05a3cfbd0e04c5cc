/* The scheduler's life, and its queue tree. */
#include <errno.h>
#include <string.h>

#include "scheduler/model.h"

#define ROOT_NAME "root"

static bool has_path(const void *queue, const void *path)
{
    return strcmp(((const struct sched_queue *)queue)->path, path) == 0;
}

/* Below the root, a queue is known by its path without "root.". */
static const char *below_root(const char *path)
{
    return strncmp(path, ROOT_NAME ".", sizeof(ROOT_NAME)) == 0 ? path + sizeof(ROOT_NAME) : path;
}

static bool has_path_below_root(const void *queue, const void *path)
{
    return strcmp(below_root(((const struct sched_queue *)queue)->path), path) == 0;
}

static struct sched_queue *queue_new(const struct sched_queue *parent, const struct queue_options *options)
{
    size_t prefix_len = parent ? strlen(parent->path) + 1 : 0;
    size_t name_bytes = strlen(options->name) + 1;
    struct sched_queue *queue = calloc(1, sizeof(*queue) + prefix_len + name_bytes);
    if (!queue)
        return NULL;
    if (parent) {
        memcpy(queue->path, parent->path, prefix_len - 1);
        queue->path[prefix_len - 1] = '.';
    }
    queue->name = memcpy(queue->path + prefix_len, options->name, name_bytes);
    queue->policy = options->policy;
    queue->member.standing.weight = options->weight ? options->weight : WEIGHT_ONE;
    queue->has_maximum = options->maximum != NULL;
    if (options->maximum)
        queue->maximum = *options->maximum;
    return queue;
}

struct scheduler *scheduler_new(const struct scheduler_options *options)
{
    struct scheduler *s = calloc(1, sizeof(*s));
    if (!s)
        return NULL;
    s->charge_usage = options->charge_usage;
    pool_init(&s->containers, MAX(options->container_bytes, sizeof(struct sched_container)));
    pool_init(&s->requests, sizeof(struct request));
    pool_init(&s->preferences, sizeof(struct preference));
    pool_init(&s->nodes, sizeof(struct sched_node));
    room_pool_init(&s->levels);
    s->root = queue_new(NULL, &(struct queue_options){.name = ROOT_NAME, .policy = options->root_policy});
    if (s->root)
        return s;
    free(s);
    return NULL;
}

static void queue_free(struct sched_queue *queue)
{
    LIST_EACH(child, &queue->queues, struct sched_queue, member.in_parent)
        queue_free(child);
    LIST_EACH(app, &queue->apps, struct sched_app, member.in_parent) {
        TABLE_EACH(request, &app->requests, struct request)
            table_fini(&request->preferences);
        table_fini(&app->requests);
        table_fini(&app->blacklist);
        free(app);
    }
    free(queue);
}

void scheduler_free(struct scheduler *s)
{
    if (!s)
        return;
    queue_free(s->root);
    TABLE_EACH(place, &s->places, struct place) {
        free(place->free);
        free(place);
    }
    table_fini(&s->places);
    table_fini(&s->queues);
    pool_fini(&s->containers);
    pool_fini(&s->requests);
    pool_fini(&s->preferences);
    pool_fini(&s->nodes);
    pool_fini(&s->levels);
    free(s);
}

struct sched_queue *scheduler_root(struct scheduler *s)
{
    return s->root;
}

int scheduler_queue_add(struct scheduler *s, struct sched_queue *parent, const struct queue_options *options,
                        struct sched_queue **queue)
{
    if (!*options->name || strchr(options->name, '.'))
        return -EINVAL;
    if (!list_empty(&parent->apps))
        return -EBUSY;
    struct sched_queue *added = queue_new(parent, options);
    if (!added)
        return -ENOMEM;
    uint64_t hash = hash_string(below_root(added->path));
    int rc =
        table_find(&s->queues, hash, has_path, added->path) ? -EEXIST : table_add(&s->queues, hash, added);
    if (rc < 0) {
        free(added);
        return rc;
    }
    member_join(s, &added->member, parent);
    list_append(&parent->queues, &added->member.in_parent);
    *queue = added;
    return 0;
}

struct sched_queue *scheduler_queue_find(struct scheduler *s, const char *path)
{
    if (strcmp(path, ROOT_NAME) == 0)
        return s->root;
    return table_find(&s->queues, hash_string(below_root(path)), has_path_below_root, below_root(path));
}

struct sched_queue *scheduler_queue_next(const struct sched_queue *queue)
{
    struct sched_queue *next = LIST_HEAD_ITEM(&queue->queues, struct sched_queue, member.in_parent);
    for (; !next && queue->member.parent; queue = queue->member.parent)
        next = list_owner(&queue->member.parent->queues, queue->member.in_parent.next,
                          offsetof(struct sched_queue, member.in_parent));
    return next;
}

struct queue_view scheduler_queue_view(const struct sched_queue *queue)
{
    return (struct queue_view){
        .path = queue->path,
        .name = queue->name,
        .parent = queue->member.parent,
        .policy = queue->policy,
        .standing = &queue->member.standing,
        .is_leaf = queue->member.parent && list_empty(&queue->queues),
        .apps = queue->app_count,
    };
}
