/* What applications want, and where. */
#include <errno.h>
#include <string.h>

#include "scheduler/model.h"

static uint64_t key_hash(const struct request_key *key)
{
    return hash_more(hash_more(hash_bytes(&key->size, sizeof(key->size)), (uint64_t)key->id),
                     (uint32_t)key->priority);
}

static bool has_key(const void *request, const void *key)
{
    const struct request_key *a = &((const struct request *)request)->key, *b = key;
    return a->priority == b->priority && a->id == b->id && a->am == b->am &&
           resource_compare(&a->size, &b->size) == 0;
}

static bool is_for_place(const void *preference, const void *place)
{
    return ((const struct preference *)preference)->place == place;
}

static struct preference *preference_at(const struct request *request, const struct place *place)
{
    if (!place || request->preferences.count == 0)
        return NULL;
    return table_find(&request->preferences, place->hash, is_for_place, place);
}

void request_refresh(struct request *request)
{
    bool may_go_anywhere = request->relax_locality && !list_linked(&request->in_shunning);
    bool has_hope =
        may_go_anywhere || !list_empty(&request->awake_hosts) || !list_empty(&request->awake_racks);
    uint64_t rank = (uint64_t)((int64_t)request->key.priority - INT32_MIN);
    lineup_update(&request->app->member.lineup, &request->bidder, rank, has_hope ? request->bit : 0);
}

static void set_wanted(struct scheduler *s, struct request *request, int32_t wanted)
{
    int64_t change = (int64_t)wanted - request->wanted;
    EACH_ANCESTOR(at, &request->app->member) {
        resource_add(&at->standing.pending, &request->key.size, change);
        at->standing.pending_containers += change;
    }
    request->wanted = wanted;
    if (wanted > 0 && !request->bit) {
        request->bit = sizes_acquire(&s->sizes, &request->key.size);
        list_append(&request->app->wanting, &request->in_wanting);
    } else if (wanted == 0 && request->bit) {
        sizes_release(&s->sizes, request->bit);
        s->no_room &= s->sizes.taken;
        request->bit = 0;
        list_remove(&request->in_wanting);
        list_remove(&request->in_shunning);
    }
}

static void preference_wake(struct preference *preference)
{
    struct request *request = preference->request;
    list_remove(&preference->link);
    if (!place_is_rack(preference->place))
        list_append(&request->awake_hosts, &preference->link);
    else if (preference->relax_locality)
        list_append(&request->awake_racks, &preference->link);
}

void preference_sleep(struct preference *preference)
{
    list_remove(&preference->link);
    list_append(&preference->place->sleepers, &preference->link);
}

/* The caller takes it out of the request's table. */
static void preference_free(struct scheduler *s, struct preference *preference)
{
    preference->request->app->preference_count--;
    list_remove(&preference->link);
    place_release(s, preference->place);
    pool_put(&s->preferences, preference);
}

static void preference_remove(struct scheduler *s, struct preference *preference)
{
    table_remove(&preference->request->preferences, preference->place->hash, preference);
    preference_free(s, preference);
}

static struct preference *preference_add(struct scheduler *s, struct request *request, const char *name)
{
    struct preference *preference = pool_get(&s->preferences);
    if (!preference)
        return NULL;
    preference->request = request;
    preference->place = place_acquire(s, name);
    request->app->preference_count++;
    if (preference->place && table_add(&request->preferences, preference->place->hash, preference) == 0)
        return preference;
    preference_free(s, preference);
    return NULL;
}

static int prefer(struct scheduler *s, struct request *request, const struct ask *ask)
{
    struct preference *preference = preference_at(request, place_find(s, ask->place));
    if (ask->count == 0) {
        if (preference)
            preference_remove(s, preference);
        return 0;
    }
    if (!preference && !(preference = preference_add(s, request, ask->place)))
        return -ENOMEM;
    preference->count = ask->count;
    preference->relax_locality = ask->relax_locality;
    preference_wake(preference);
    return 0;
}

static struct request *request_add(struct scheduler *s, struct sched_app *app, const struct request_key *key,
                                   uint64_t hash)
{
    struct request *request = pool_get(&s->requests);
    if (!request)
        return NULL;
    if (table_add(&app->requests, hash, request) < 0) {
        pool_put(&s->requests, request);
        return NULL;
    }
    request->app = app;
    request->key = *key;
    request->bidder.serial = s->next_serial++;
    return request;
}

void request_free_if_idle(struct scheduler *s, struct request *request)
{
    if (request->wanted > 0 || request->containers > 0 || request->preferences.count > 0)
        return;
    table_remove(&request->app->requests, key_hash(&request->key), request);
    table_fini(&request->preferences);
    pool_put(&s->requests, request);
}

int scheduler_ask(struct scheduler *s, struct sched_app *app, const struct ask *ask)
{
    if (ask->count < 0)
        return -EINVAL;
    uint64_t hash = key_hash(&ask->key);
    struct request *request = table_find(&app->requests, hash, has_key, &ask->key);
    if (!request && ask->count == 0)
        return 0;
    if (!request && !(request = request_add(s, app, &ask->key, hash)))
        return -ENOMEM;

    int rc = 0;
    if (strcmp(ask->place, PLACE_ANY) == 0) {
        request->relax_locality = ask->relax_locality;
        set_wanted(s, request, ask->count);
    } else {
        rc = prefer(s, request, ask);
    }
    request_refresh(request);
    member_refresh(s, &app->member);
    request_free_if_idle(s, request);
    return rc;
}

static void count_down(struct scheduler *s, struct preference *preference)
{
    if (preference && --preference->count == 0)
        preference_remove(s, preference);
}

void request_satisfy(struct scheduler *s, struct request *request, const struct sched_node *node)
{
    count_down(s, preference_at(request, node->host));
    count_down(s, preference_at(request, node->rack));
    set_wanted(s, request, request->wanted - 1);
    request_refresh(request);
}

void scheduler_want_again(struct scheduler *s, struct sched_container *container)
{
    struct request *request = container->request;
    set_wanted(s, request, request->wanted + (request->wanted < INT32_MAX));
    /* A confined request wants the same host again. Without memory for that, it waits for its next ask. */
    const struct place *host = container->node->host;
    const struct preference *preference = preference_at(request, host);
    if (!request->relax_locality) {
        int32_t count = preference ? preference->count : 0;
        prefer(s, request, &(struct ask){.place = host->name, .count = count + (count < INT32_MAX)});
    }
    request_refresh(request);
    member_refresh(s, &request->app->member);
}

static void wake_sleepers(struct scheduler *s, struct place *place, const struct sched_node *node)
{
    LIST_EACH(preference, &place->sleepers, struct preference, link) {
        struct request *request = preference->request;
        if (!resource_fits(&request->key.size, &node->free) || app_shuns(request->app, node))
            continue;
        preference_wake(preference);
        request_refresh(request);
        member_refresh(s, &request->app->member);
    }
}

void requests_wake_for(struct scheduler *s, const struct sched_node *node)
{
    wake_sleepers(s, node->host, node);
    wake_sleepers(s, node->rack, node);
    LIST_EACH(request, &s->shunning, struct request, in_shunning) {
        if (!resource_fits(&request->key.size, &node->free) || app_shuns(request->app, node))
            continue;
        list_remove(&request->in_shunning);
        request_refresh(request);
        member_refresh(s, &request->app->member);
    }
}

void requests_wake_app(struct scheduler *s, struct sched_app *app)
{
    TABLE_EACH(request, &app->requests, struct request) {
        TABLE_EACH(preference, &request->preferences, struct preference)
            preference_wake(preference);
        list_remove(&request->in_shunning);
        request_refresh(request);
    }
    member_refresh(s, &app->member);
}

void scheduler_app_withdraw(struct scheduler *s, struct sched_app *app)
{
    /* Freeing a request changes the table, so the requests are first gathered on a link that is now unused.
     */
    struct list gathered = {0};
    TABLE_EACH(request, &app->requests, struct request) {
        set_wanted(s, request, 0);
        TABLE_EACH(preference, &request->preferences, struct preference)
            preference_free(s, preference);
        table_fini(&request->preferences);
        request_refresh(request);
        list_append(&gathered, &request->in_wanting);
    }
    struct request *request;
    while ((request = LIST_POP_ITEM(&gathered, struct request, in_wanting)))
        request_free_if_idle(s, request);
    member_refresh(s, &app->member);

    TABLE_EACH(place, &app->blacklist, struct place)
        place_release(s, place);
    table_fini(&app->blacklist);
}
