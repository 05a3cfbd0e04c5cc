#include "rm/world/topology.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/program.h"
#include "common/table.h"
#include "rm/world/lines.h"
#include "rm/world/stamp.h"

#define CLASS_KEY "net.topology.node.switch.mapping.impl"
#define SCRIPT_KEY "net.topology.script.file.name"
#define TABLE_KEY "net.topology.table.file.name"
#define TIMEOUT_KEY "heddle.resourcemanager.topology-script-timeout-ms"
#define SCRIPT_CLASS "org.apache.hadoop.net.ScriptBasedMapping"
#define TABLE_CLASS "org.apache.hadoop.net.TableMapping"

enum { SCRIPT_OUTPUT_MAX_BYTES = 65536 };
enum { RACK_MAX_BYTES = 1024 };

struct row {
    const char *host, *rack;
};

struct rows {
    struct arena arena;
    struct table by_host;
};

struct topology {
    struct arena arena;
    const char *path;
    bool is_table;

    int64_t timeout_ms;
    _Atomic int64_t hung_at_ms;
    atomic_bool gives_up;

    pthread_mutex_t lock; /* For the two below. */
    struct rows rows;
    uint64_t stamp;
};

static bool has_host(const void *row, const void *host)
{
    return strcmp(((const struct row *)row)->host, host) == 0;
}

static struct row *row_of(const struct rows *rows, const char *host)
{
    return host ? table_find(&rows->by_host, hash_string(host), has_host, host) : NULL;
}

static void rows_fini(struct rows *rows)
{
    table_fini(&rows->by_host);
    arena_fini(&rows->arena);
}

static int on_line(void *context, const char *path, size_t number, char *line)
{
    struct rows *rows = context;
    const char *host = line_next_word(&line), *rack = line_next_word(&line);
    if (!rack || line_next_word(&line)) {
        if (host)
            log_warn("%s:%zu: this line is skipped: expected a host and a rack", path, number);
        return 0;
    }
    struct row *known = row_of(rows, host), *row = known ? known : ARENA_NEW(&rows->arena, struct row);
    struct row copy = {arena_strdup(&rows->arena, host), arena_strdup(&rows->arena, rack)};
    if (rows->arena.failed)
        return -ENOMEM;
    *row = copy;
    return known ? 0 : table_add(&rows->by_host, hash_string(host), row);
}

/* A table that cannot be read leaves the last good one in force. */
static void refresh_rows(struct topology *topology)
{
    uint64_t stamp = file_stamp(topology->path);
    if (stamp == topology->stamp)
        return;
    topology->stamp = stamp;
    struct rows rows = {0};
    struct error err;
    if (lines_read(topology->path, on_line, &rows, &err) < 0) {
        log_warn(TABLE_KEY ": %s", err.text);
        rows_fini(&rows);
        return;
    }
    rows_fini(&topology->rows);
    topology->rows = rows;
}

static int rack_from_table(struct topology *topology, const char *host, const char *address, struct buf *rack,
                           struct error *err)
{
    pthread_mutex_lock(&topology->lock);
    refresh_rows(topology);
    const struct row *row = row_of(&topology->rows, address);
    if (row || (row = row_of(&topology->rows, host)))
        buf_puts(rack, row->rack);
    pthread_mutex_unlock(&topology->lock);
    return row ? 0 : error_set(err, -ENOENT, "%s does not list it", topology->path);
}

static int rack_from_script(struct topology *topology, const char *name, int64_t asked_ms, struct buf *rack,
                            struct error *err)
{
    if (name[0] == '-')
        return error_set(err, -EINVAL, "%s would take its name for an option", topology->path);
    if (asked_ms < atomic_load(&topology->hung_at_ms))
        return error_set(err, -ETIMEDOUT, "%s has just hung for another host", topology->path);
    const char *argv[] = {topology->path, name, NULL};
    int rc = program_run(
        &(struct program){argv, topology->timeout_ms, SCRIPT_OUTPUT_MAX_BYTES, &topology->gives_up}, rack,
        err);
    if (rc == -ETIMEDOUT)
        atomic_store(&topology->hung_at_ms, clock_monotonic_ms());
    return rc;
}

const char *topology_rack(struct topology *topology, const char *host, const char *address, int64_t asked_ms,
                          struct arena *arena)
{
    AUTO_BUF struct buf answer = {0};
    struct error err;
    int rc = topology->is_table
                 ? rack_from_table(topology, host, address, &answer, &err)
                 : rack_from_script(topology, address ? address : host, asked_ms, &answer, &err);
    AUTO_FREE char *text = buf_take(&answer);
    char *rest = text;
    const char *rack = rest ? line_next_word(&rest) : NULL;
    if (rc == 0 && (!rack || line_next_word(&rest) || strlen(rack) > RACK_MAX_BYTES))
        rc = error_set(&err, -EINVAL, "%s did not give exactly one rack", topology->path);
    if (rc == 0)
        return arena_printf(arena, "%s%s", rack[0] == '/' ? "" : "/", rack);
    log_warn("Host %s is put in " DEFAULT_RACK ": %s", host, err.text);
    return DEFAULT_RACK;
}

static int read_source(struct config *config, bool *is_table, const char **path, int64_t *timeout_ms,
                       struct error *err)
{
    const char *class;
    int64_t most_arguments; /* One host at a time is within any limit. */
    int rc = config_string(config, CLASS_KEY, SCRIPT_CLASS, &class, err);
    if (rc < 0 || (rc = config_int(config, TIMEOUT_KEY, 10000, 1, INT32_MAX, timeout_ms, err)) < 0 ||
        (rc = config_int(config, "net.topology.script.number.args", 1, 1, INT32_MAX, &most_arguments, err)) <
            0)
        return rc;
    *is_table = strcmp(class, TABLE_CLASS) == 0;
    if (!*is_table && strcmp(class, SCRIPT_CLASS) != 0)
        log_warn(CLASS_KEY ": Heddle lacks %s, and takes racks only from " SCRIPT_KEY, class);
    return config_string(config, *is_table ? TABLE_KEY : SCRIPT_KEY, NULL, path, err);
}

int topology_new(struct config *config, const char *conf_dir, struct topology **topology, struct error *err)
{
    bool is_table = false;
    const char *path = NULL;
    int64_t timeout_ms = 0;
    *topology = NULL;
    int rc = read_source(config, &is_table, &path, &timeout_ms, err);
    if (rc < 0 || !path)
        return rc;
    struct topology *made = calloc(1, sizeof(*made));
    if (!made)
        return error_sys(err, -ENOMEM, "%s", path);
    pthread_mutex_init(&made->lock, NULL);
    made->is_table = is_table;
    made->timeout_ms = timeout_ms;
    made->path = path_from(&made->arena, conf_dir, path);
    /* Stock looks in the working directory, and for a script on the PATH. */
    if (made->path && access(made->path, F_OK) < 0)
        made->path = arena_strdup(&made->arena, path);
    if (!made->path) {
        topology_free(made);
        return error_sys(err, -ENOMEM, "%s", path);
    }
    if (is_table)
        refresh_rows(made);
    *topology = made;
    return 0;
}

void topology_give_up(struct topology *topology)
{
    if (topology)
        atomic_store(&topology->gives_up, true);
}

void topology_free(struct topology *topology)
{
    if (!topology)
        return;
    pthread_mutex_destroy(&topology->lock);
    rows_fini(&topology->rows);
    arena_fini(&topology->arena);
    free(topology);
}
