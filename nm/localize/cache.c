#include "nm/localize/cache.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "common/table.h"
#include "nm/disk/files.h"
#include "nm/disk/layout.h"
#include "nm/localize/fetch.h"

enum { MAX_IDLE_ENTRIES = 8192, FIRST_ENTRY_NUMBER = 10 };

enum entry_state { ENTRY_QUEUED, ENTRY_FETCHING, ENTRY_READY, ENTRY_FAILED };

struct entry {
    struct cache *cache;
    char *key, *url, *folder, *path;
    enum entry_state state;
    bool is_listed; /* New containers can find it. */
    bool is_public;
    struct app_id app;    /* For one that is an application's own, */
    struct list app_link; /* which goes with that application's folder and is never evicted. */
    size_t holders;       /* Claims, and the download while it runs. */
    struct list waiting;  /* Claims. */
    struct list link;     /* In a lane's queue, or among the idle. */
    uint64_t bytes;
    struct buf plan;
    struct child child;
    struct list all_link;
};

struct claim {
    struct localization *owner;
    struct entry *entry;
    struct list link;
};

/* Downloads that share a number of processes. */
struct lane {
    struct list queue;
    int64_t vacant;
};

struct cache {
    const struct nm_settings *settings;
    struct launcher_client *launcher;
    struct remover *remover;
    struct table listed;
    struct list all, of_apps;
    struct list idle; /* Least recently used first. */
    size_t idle_count;
    uint64_t shared_bytes, next_number;
    struct lane public_lane, private_lane;
};

static struct lane *lane_of(const struct entry *entry)
{
    return entry->is_public ? &entry->cache->public_lane : &entry->cache->private_lane;
}

static bool is_shared(const struct entry *entry)
{
    return !list_linked(&entry->app_link);
}

static void unlist(struct entry *entry)
{
    if (entry->is_listed)
        table_remove(&entry->cache->listed, hash_string(entry->key), entry);
    entry->is_listed = false;
}

static void entry_free(struct entry *entry)
{
    unlist(entry);
    if (is_shared(entry))
        entry->cache->shared_bytes -= entry->bytes;
    list_remove(&entry->link);
    list_remove(&entry->app_link);
    list_remove(&entry->all_link);
    buf_fini(&entry->plan);
    free(entry->key);
    free(entry->url);
    free(entry->folder);
    free(entry->path);
    free(entry);
}

static void discard(struct entry *entry)
{
    char unfinished[PATH_MAX];
    if (entry->state != ENTRY_QUEUED)
        remover_add(entry->cache->remover, entry->folder, 0);
    if (entry->state == ENTRY_FAILED && path_format(unfinished, "%s" FETCH_UNFINISHED, entry->folder) == 0)
        remover_add(entry->cache->remover, unfinished, 0);
    entry_free(entry);
}

static void evict(struct cache *cache)
{
    uint64_t target_bytes = (uint64_t)cache->settings->localize.target_mb << 20;
    LIST_EACH(entry, &cache->idle, struct entry, link) {
        if (cache->shared_bytes <= target_bytes && cache->idle_count <= MAX_IDLE_ENTRIES)
            break;
        cache->idle_count--;
        discard(entry);
    }
}

static void let_go(struct entry *entry)
{
    struct cache *cache = entry->cache;
    entry->holders--;
    if (entry->state == ENTRY_FETCHING && entry->holders == 1) {
        unlist(entry);
        child_stop(cache->launcher, &entry->child);
    } else if (entry->holders == 0 && (entry->state != ENTRY_READY || !entry->is_listed)) {
        discard(entry);
    } else if (entry->holders == 0 && is_shared(entry)) {
        list_append(&cache->idle, &entry->link);
        cache->idle_count++;
    }
    evict(cache);
}

/* Ends the download's hold. */
static void settle(struct entry *entry, const char *failure)
{
    struct error err;
    entry->state = failure ? ENTRY_FAILED : ENTRY_READY;
    if (failure) {
        unlist(entry);
        error_format(&err, -EIO, false, "Cannot localise %s: %s", entry->url, failure);
    }
    for (struct claim *claim; (claim = LIST_POP_ITEM(&entry->waiting, struct claim, link));) {
        struct localization *owner = claim->owner;
        owner->bytes_missed += entry->bytes;
        if (--owner->pending == 0 || failure)
            owner->on_done(owner, failure ? err.text : NULL);
    }
    let_go(entry);
}

static int start_download(struct entry *entry)
{
    int rc = child_start(entry->cache->launcher, &entry->child,
                         (struct launcher_request){.kind = REQUEST_FETCH}, &entry->plan);
    buf_fini(&entry->plan);
    if (rc < 0)
        return rc;
    lane_of(entry)->vacant--;
    entry->state = ENTRY_FETCHING;
    entry->holders++;
    return 0;
}

static void on_fetched(struct child *child, const struct child_exit *exit, const struct job_outcome *outcome)
{
    struct entry *entry = CONTAINER_OF(child, struct entry, child);
    struct lane *lane = lane_of(entry);
    entry->bytes = outcome->bytes;
    if (is_shared(entry))
        entry->cache->shared_bytes += entry->bytes;
    settle(entry, child_failure(exit, outcome));
    lane->vacant++;
    while (lane->vacant > 0 && (entry = LIST_POP_ITEM(&lane->queue, struct entry, link))) {
        int rc = start_download(entry);
        if (rc < 0) {
            entry->holders++;
            settle(entry, strerror(-rc));
        }
    }
}

/* The cache folder that a resource of this visibility goes in. */
static int cache_folder(const char *root, const char *user, struct app_id app,
                        const Pb__LocalResource *resource, char path[PATH_MAX])
{
    char owner[PATH_MAX];
    int rc = resource->visibility == PB__LOCAL_RESOURCE_VISIBILITY__PUBLIC ? path_format(owner, "%s", root)
             : resource->visibility == PB__LOCAL_RESOURCE_VISIBILITY__PRIVATE
                 ? layout_user(root, user, owner)
                 : layout_app(root, user, app, owner);
    return rc ?: path_format(path, "%s/" LAYOUT_FILECACHE, owner);
}

PRINTF_LIKE(1, 2) static char *text_new(const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    int len = vasprintf(&text, format, values);
    va_end(values);
    return len < 0 ? NULL : text;
}

static struct entry *entry_new(struct cache *cache, const char *key, const char *user, struct app_id app,
                               const Pb__LocalResource *resource)
{
    const struct folder_set *roots = &cache->settings->local_dirs;
    uint64_t number = cache->next_number++;
    char folder[PATH_MAX], name[NAME_MAX + 1];
    if (cache_folder(roots->paths[number % roots->count], user, app, resource, folder) < 0)
        return NULL;
    fetch_copy_name(resource, name);
    struct entry *entry = malloc(sizeof(*entry));
    if (!entry)
        return NULL;
    const Pb__URL *url = resource->resource;
    *entry = (struct entry){
        .cache = cache,
        .key = strdup(key),
        .url = text_new("%s://%s%s", url->scheme ?: "file", url->host ?: "", url->file),
        .folder = text_new("%s/%" PRIu64, folder, number),
        .path = text_new("%s/%" PRIu64 "/%s", folder, number, name),
        .is_public = resource->visibility == PB__LOCAL_RESOURCE_VISIBILITY__PUBLIC,
        .app = app,
        .child.on_exit = on_fetched,
    };
    list_append(&cache->all, &entry->all_link);
    if (resource->visibility == PB__LOCAL_RESOURCE_VISIBILITY__APPLICATION)
        list_append(&cache->of_apps, &entry->app_link);
    entry->is_listed = entry->key && entry->url && entry->folder && entry->path &&
                       table_add(&cache->listed, hash_string(key), entry) == 0;
    if (!entry->is_listed) {
        entry_free(entry);
        return NULL;
    }
    fetch_plan(resource, entry->folder, &entry->plan);
    return entry;
}

static bool has_key(const void *entry, const void *key)
{
    return strcmp(((const struct entry *)entry)->key, key) == 0;
}

/* Equal keys give equal copies in the same place. The lengths keep one text from running into the next. */
static char *key_of(const char *user, struct app_id app, const Pb__LocalResource *resource)
{
    const Pb__URL *url = resource->resource;
    const char *pattern = resource->pattern ?: "";
    char folder[PATH_MAX];
    cache_folder("", user, app, resource, folder);
    return text_new("%s %d %" PRId64 " %d %zu:%s %s://%s:%d%s", folder, resource->type, resource->timestamp,
                    resource->pattern != NULL, strlen(pattern), pattern, url->scheme ?: "file",
                    url->host ?: "", url->port, url->file);
}

static int claim_one(struct cache *cache, struct localization *owner, const char *user, struct app_id app,
                     const Pb__LocalResource *resource)
{
    AUTO_FREE char *key = key_of(user, app, resource);
    struct entry *entry = key ? table_find(&cache->listed, hash_string(key), has_key, key) : NULL;
    bool is_new = !entry;
    if (is_new && (!key || !(entry = entry_new(cache, key, user, app, resource))))
        return -ENOMEM;
    if (entry->state == ENTRY_READY && list_linked(&entry->link)) {
        list_remove(&entry->link);
        cache->idle_count--;
    }
    entry->holders++;
    owner->paths[owner->count] = entry->path;
    struct claim *claim = &owner->claims[owner->count++];
    *claim = (struct claim){.owner = owner, .entry = entry};
    if (entry->state == ENTRY_READY) {
        owner->files_cached++;
        owner->bytes_cached += entry->bytes;
        return 0;
    }
    owner->files_missed++;
    owner->pending++;
    list_append(&entry->waiting, &claim->link);
    if (is_new && lane_of(entry)->vacant > 0)
        return start_download(entry);
    if (is_new)
        list_append(&lane_of(entry)->queue, &entry->link);
    return 0;
}

int localization_start(struct cache *cache, struct localization *localization, const char *user,
                       struct app_id app, const Pb__ContainerLaunchContext *context, struct error *err)
{
    size_t count = context->n_localresources;
    if (count == 0)
        return 0;
    localization->claims = calloc(count, sizeof(*localization->claims));
    localization->paths = calloc(count, sizeof(*localization->paths));
    int rc = localization->claims && localization->paths ? 0 : -ENOMEM;
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = claim_one(cache, localization, user, app, context->localresources[i]->value);
    return rc < 0 ? error_sys(err, rc, "Cannot start to localise") : 0;
}

void localization_distrust(const struct localization *localization)
{
    for (size_t i = 0; i < localization->count; i++)
        unlist(localization->claims[i].entry);
}

void localization_release(struct localization *localization)
{
    for (size_t i = 0; i < localization->count; i++) {
        list_remove(&localization->claims[i].link);
        let_go(localization->claims[i].entry);
    }
    localization_abandon(localization);
}

void localization_abandon(struct localization *localization)
{
    free(localization->claims);
    free(localization->paths);
    *localization = (struct localization){.on_done = localization->on_done};
}

bool cache_forget_app(struct cache *cache, struct app_id app)
{
    bool is_quiet = true;
    LIST_EACH(entry, &cache->of_apps, struct entry, app_link) {
        if (!app_id_equal(entry->app, app))
            continue;
        if (entry->holders > 0)
            is_quiet = false;
        else
            entry_free(entry);
    }
    return is_quiet;
}

struct cache *cache_new(UNUSED struct loop *loop, const struct nm_settings *settings,
                        struct launcher_client *launcher, struct remover *remover)
{
    struct cache *cache = malloc(sizeof(*cache));
    if (cache)
        *cache = (struct cache){.settings = settings,
                                .launcher = launcher,
                                .remover = remover,
                                .next_number = FIRST_ENTRY_NUMBER,
                                .public_lane.vacant = settings->localize.public_slots,
                                .private_lane.vacant = settings->localize.private_slots};
    return cache;
}

void cache_free(struct cache *cache)
{
    if (!cache)
        return;
    LIST_EACH(entry, &cache->all, struct entry, all_link)
        entry_free(entry);
    table_fini(&cache->listed);
    free(cache);
}
