#include "nm/shuffle/catalog.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "common/list.h"
#include "common/table.h"

struct job {
    struct output_owner owner;
    struct master_key key;
    struct list entries;
};

struct entry {
    struct map_output output;
    struct job *job; /* NULL once it is out of the cache. */
    uint64_t hash;
    int64_t used_ms;
    unsigned readers;
    struct list link; /* In the order of use; or among the dead. */
    struct list job_link;
    char attempt[];
};

struct entry_key {
    struct app_id app;
    const char *attempt;
};

struct catalog {
    const struct output_roots *roots;
    struct catalog_limits limits;
    pthread_mutex_t lock;
    struct table jobs, entries;
    struct list by_use;
    struct list dead; /* Out of the cache and unread, but still open. */
    size_t bytes;
};

static bool is_job(const void *job, const void *app)
{
    return app_id_equal(((const struct job *)job)->owner.app, *(const struct app_id *)app);
}

static bool is_entry(const void *item, const void *wanted)
{
    const struct entry *entry = item;
    const struct entry_key *key = wanted;
    return app_id_equal(entry->job->owner.app, key->app) && strcmp(entry->attempt, key->attempt) == 0;
}

static struct job *find_job(const struct catalog *catalog, struct app_id app)
{
    return table_find(&catalog->jobs, app_id_hash(app), is_job, &app);
}

static size_t weight(const struct entry *entry)
{
    return sizeof(*entry) + strlen(entry->attempt) + entry->output.index_len;
}

static void evict(struct catalog *catalog, struct entry *entry)
{
    table_remove(&catalog->entries, entry->hash, entry);
    catalog->bytes -= weight(entry);
    entry->job = NULL;
    list_remove(&entry->job_link);
    list_remove(&entry->link);
    if (entry->readers == 0)
        list_append(&catalog->dead, &entry->link);
}

static void unlock_and_bury(struct catalog *catalog)
{
    struct entry *entry;
    while ((entry = LIST_POP_ITEM(&catalog->dead, struct entry, link))) {
        pthread_mutex_unlock(&catalog->lock);
        map_output_close(&entry->output);
        free(entry);
        pthread_mutex_lock(&catalog->lock);
    }
    pthread_mutex_unlock(&catalog->lock);
}

struct catalog *catalog_new(const struct output_roots *roots, struct catalog_limits limits)
{
    struct catalog *catalog = malloc(sizeof(*catalog));
    if (catalog)
        *catalog = (struct catalog){.roots = roots, .limits = limits, .lock = PTHREAD_MUTEX_INITIALIZER};
    return catalog;
}

static void job_free(struct job *job)
{
    explicit_bzero(&job->key, sizeof(job->key));
    free(job);
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    catalog_sweep(catalog, INT64_MAX);
    TABLE_EACH(job, &catalog->jobs, struct job)
        job_free(job);
    table_fini(&catalog->jobs);
    table_fini(&catalog->entries);
    free(catalog);
}

int catalog_put_job(struct catalog *catalog, const struct output_owner *owner, const struct master_key *key)
{
    pthread_mutex_lock(&catalog->lock);
    struct job *job = find_job(catalog, owner->app);
    if (!job && (job = calloc(1, sizeof(*job))) &&
        table_add(&catalog->jobs, app_id_hash(owner->app), job) < 0) {
        free(job);
        job = NULL;
    }
    if (job) {
        job->owner = *owner;
        job->key = *key;
    }
    pthread_mutex_unlock(&catalog->lock);
    return job ? 0 : -ENOMEM;
}

bool catalog_drop_job(struct catalog *catalog, struct app_id app)
{
    pthread_mutex_lock(&catalog->lock);
    struct job *job = find_job(catalog, app);
    if (job) {
        LIST_EACH(entry, &job->entries, struct entry, job_link)
            evict(catalog, entry);
        table_remove(&catalog->jobs, app_id_hash(app), job);
        job_free(job);
    }
    bool has_dead = !list_empty(&catalog->dead);
    pthread_mutex_unlock(&catalog->lock);
    return has_dead;
}

bool catalog_job_key(struct catalog *catalog, struct app_id app, struct master_key *key)
{
    pthread_mutex_lock(&catalog->lock);
    const struct job *job = find_job(catalog, app);
    if (job)
        *key = job->key;
    pthread_mutex_unlock(&catalog->lock);
    return job != NULL;
}

/* The entry stays out if its job has ended, or another thread has been quicker, since it was opened. */
static void admit(struct catalog *catalog, struct entry *entry, const struct entry_key *key)
{
    struct job *job = find_job(catalog, key->app);
    if (!job || table_find(&catalog->entries, entry->hash, is_entry, key) ||
        table_add(&catalog->entries, entry->hash, entry) < 0)
        return;
    entry->job = job;
    catalog->bytes += weight(entry);
    list_append(&job->entries, &entry->job_link);
    list_append(&catalog->by_use, &entry->link);
    while (catalog->bytes > catalog->limits.bytes || catalog->entries.count > catalog->limits.files)
        evict(catalog, LIST_HEAD_ITEM(&catalog->by_use, struct entry, link));
}

static int load(struct catalog *catalog, const struct output_owner *owner, const struct entry_key *key,
                struct entry blank, const struct map_output **output, struct error *err)
{
    size_t name_size = strlen(key->attempt) + 1;
    struct entry *entry = malloc(sizeof(*entry) + name_size);
    if (!entry)
        return error_sys(err, -ENOMEM, "open it");
    *entry = blank;
    memcpy(entry->attempt, key->attempt, name_size);
    int rc = map_output_open(catalog->roots, owner, key->attempt, &entry->output, err);
    if (rc < 0) {
        free(entry);
        return rc;
    }
    pthread_mutex_lock(&catalog->lock);
    admit(catalog, entry, key);
    unlock_and_bury(catalog);
    *output = &entry->output;
    return 0;
}

int catalog_acquire(struct catalog *catalog, struct app_id app, const char *attempt, int64_t now_ms,
                    const struct map_output **output, struct error *err)
{
    struct entry_key key = {app, attempt};
    uint64_t hash = hash_more(app_id_hash(app), hash_string(attempt));
    struct output_owner owner;
    pthread_mutex_lock(&catalog->lock);
    struct entry *entry = table_find(&catalog->entries, hash, is_entry, &key);
    const struct job *job = entry ? NULL : find_job(catalog, app);
    if (entry) {
        entry->readers++;
        entry->used_ms = now_ms;
        list_remove(&entry->link);
        list_append(&catalog->by_use, &entry->link);
        *output = &entry->output;
    } else if (job) {
        owner = job->owner;
    }
    pthread_mutex_unlock(&catalog->lock);
    if (job)
        return load(catalog, &owner, &key, (struct entry){.hash = hash, .used_ms = now_ms, .readers = 1},
                    output, err);
    return entry ? 0 : error_set(err, -ESRCH, "its job has ended");
}

void catalog_release(struct catalog *catalog, const struct map_output *output, bool is_spoilt)
{
    struct entry *entry = CONTAINER_OF(output, struct entry, output);
    pthread_mutex_lock(&catalog->lock);
    if (is_spoilt && entry->job)
        evict(catalog, entry);
    if (--entry->readers == 0 && !entry->job)
        list_append(&catalog->dead, &entry->link);
    unlock_and_bury(catalog);
}

bool catalog_sweep(struct catalog *catalog, int64_t now_ms)
{
    pthread_mutex_lock(&catalog->lock);
    struct entry *oldest;
    while ((oldest = LIST_HEAD_ITEM(&catalog->by_use, struct entry, link)) &&
           oldest->used_ms <= now_ms - catalog->limits.idle_ms)
        evict(catalog, oldest);
    unlock_and_bury(catalog);
    return oldest != NULL;
}
