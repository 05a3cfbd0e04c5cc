/* Hosts and racks by name, and the blacklists that hold them. */
#include <errno.h>
#include <string.h>

#include "scheduler/model.h"

static bool has_name(const void *place, const void *name)
{
    return strcmp(((const struct place *)place)->name, name) == 0;
}

static bool is_same(const void *a, const void *b)
{
    return a == b;
}

struct place *place_find(const struct scheduler *s, const char *name)
{
    return table_find(&s->places, hash_string(name), has_name, name);
}

static struct place *place_add(struct scheduler *s, const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    struct place *place = calloc(1, sizeof(*place) + name_bytes);
    if (!place)
        return NULL;
    memcpy(place->name, name, name_bytes);
    place->hash = hash_string(name);
    if (table_add(&s->places, place->hash, place) == 0)
        return place;
    free(place);
    return NULL;
}

struct place *place_acquire(struct scheduler *s, const char *name)
{
    struct place *place = place_find(s, name);
    if (!place)
        place = place_add(s, name);
    if (place)
        place->references++;
    return place;
}

void place_release(struct scheduler *s, struct place *place)
{
    if (!place || --place->references > 0)
        return;
    table_remove(&s->places, place->hash, place);
    free(place);
}

bool app_blacklists(const struct sched_app *app, const struct place *place)
{
    return app->blacklist.count > 0 && table_find(&app->blacklist, place->hash, is_same, place);
}

bool app_shuns(const struct sched_app *app, const struct sched_node *node)
{
    return app_blacklists(app, node->host) || app_blacklists(app, node->shelf->rack);
}

int scheduler_blacklist(struct scheduler *s, struct sched_app *app, const char *place, bool listed)
{
    struct place *named = place_find(s, place);
    if (listed == (named && app_blacklists(app, named)))
        return 0;
    if (!listed) {
        table_remove(&app->blacklist, named->hash, named);
        place_release(s, named);
        requests_wake_app(s, app);
        return 0;
    }
    named = place_acquire(s, place);
    if (named && table_add(&app->blacklist, named->hash, named) == 0)
        return 0;
    place_release(s, named);
    return -ENOMEM;
}

static bool accept_in_partition(struct room_entry *entry, const void *app)
{
    return !app_shuns(app, CONTAINER_OF(entry, struct sched_node, in_partition));
}

static bool accept_in_shelf(struct room_entry *entry, const void *app)
{
    return !app_shuns(app, CONTAINER_OF(entry, struct sched_node, in_shelf));
}

static bool node_takes(const struct sched_node *node, const struct request *request)
{
    struct resource room = node_room(node);
    return !node->is_paused && resource_fits(&request->fit, &room) && !app_shuns(request->app, node);
}

/* Whether over half of some resource is allocated, and the rest of it is wanted. */
static bool is_running_out(const struct sched_partition *partition)
{
    const struct standing *all = &partition->root->seat.standing;
    for (int i = 0; i < RESOURCE_MAX; i++) {
        int64_t left = partition->capacity.amount[i] - all->allocated.amount[i];
        if (all->allocated.amount[i] > left && all->pending.amount[i] > left)
            return true;
    }
    return false;
}

/* Containers spread while there is room to spare. When all of it is going to be used, spreading gains nothing
 * and leaves a useless remainder on every node. So the nodes are then filled one by one, as heartbeats fill
 * them in YARN, which gives each the mix of shapes that is wanted. */
struct sched_node *partition_find_node(const struct sched_partition *partition, const struct request *request)
{
    bool packs = is_running_out(partition);
    if (packs && partition->filling && node_takes(partition->filling, request))
        return partition->filling;
    struct room_entry *entry = (packs ? room_find_tightest : room_find)(&partition->room, &request->fit,
                                                                        accept_in_partition, request->app);
    return entry ? CONTAINER_OF(entry, struct sched_node, in_partition) : NULL;
}

static struct sched_node *rack_find_node(const struct place *rack, const struct request *request)
{
    LIST_EACH(shelf, &rack->members, struct shelf, in_rack) {
        if (shelf->partition != request->seat->seat.partition)
            continue;
        struct room_entry *entry = room_find(&shelf->room, &request->fit, accept_in_shelf, request->app);
        return entry ? CONTAINER_OF(entry, struct sched_node, in_shelf) : NULL;
    }
    return NULL;
}

struct sched_node *place_find_node(const struct place *place, const struct request *request)
{
    if (app_blacklists(request->app, place))
        return NULL;
    if (place_is_rack(place))
        return rack_find_node(place, request);
    struct sched_node *best = NULL;
    LIST_EACH(node, &place->members, struct sched_node, on_host) {
        if (node->partition == request->seat->seat.partition && node_takes(node, request) &&
            (!best || resource_compare(&node->free, &best->free) > 0))
            best = node;
    }
    return best;
}
