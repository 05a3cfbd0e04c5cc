#include "nm/logs/scan.h"

#include <string.h>
#include <sys/inotify.h>

#include "nm/disk/files.h"
#include "nm/disk/layout.h"
#include "proto/convert.h"

enum { MAX_REPLY_BYTES = 4 << 20, MAX_FILES = 4096 };

struct log_file {
    const char *name;
    int dir_fd;
};

static int by_name(const void *a, const void *b)
{
    const struct log_file *first = a, *second = b;
    return strcmp(first->name, second->name) ?: first->dir_fd - second->dir_fd;
}

static void watch(struct log_scan *scan, int dir_fd)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", dir_fd);
    int number =
        dir_fd < 0 ? -1 : inotify_add_watch(scan->inotify_fd, path, IN_MODIFY | IN_MOVED_TO | IN_ONESHOT);
    if (number >= 0)
        buf_append(&scan->watches, &number, sizeof(number));
    scan->is_blind |= number < 0 || scan->watches.failed;
}

static void list_files(int dir_fd, struct arena *arena, struct buf *files)
{
    AUTO_CLOSEDIR DIR *dir = folder_list(dir_fd, ".");
    for (const struct dirent *entry;
         files->len < MAX_FILES * sizeof(struct log_file) && (entry = folder_next(dir));) {
        struct log_file file = {arena_strdup(arena, entry->d_name), dir_fd};
        if (file.name)
            buf_append(files, &file, sizeof(file));
    }
}

static uint64_t offset_of(const Pb__LogCursor *cursor, const char *name)
{
    for (size_t i = 0; i < cursor->n_positions; i++)
        if (cursor->positions[i]->file && strcmp(cursor->positions[i]->file, name) == 0)
            return cursor->positions[i]->offset;
    return 0;
}

/* Returns how many bytes it took, of at most `room`. */
static size_t read_file(struct log_scan *scan, const struct log_file *file, uint64_t offset, size_t room,
                        Pb__ContainerLogs *logs)
{
    uint64_t size;
    AUTO_CLOSE int fd = file_open_regular(file->dir_fd, file->name, &size);
    if (fd < 0 || size <= offset)
        return 0;
    if (size - offset > room)
        PB_SET(logs, more, true);
    size_t wanted = MIN(size - offset, room);
    Pb__LogChunk *chunk = wanted ? wire_new(&pb__log_chunk__descriptor, &scan->arena) : NULL;
    uint8_t *bytes = chunk ? arena_alloc(&scan->arena, wanted) : NULL;
    ssize_t len = bytes ? pread(fd, bytes, wanted, (off_t)offset) : 0;
    if (len <= 0)
        return 0;
    chunk->file = (char *)file->name;
    PB_SET(chunk, offset, offset);
    PB_SET(chunk, data, ((ProtobufCBinaryData){(size_t)len, bytes}));
    logs->chunks[logs->n_chunks++] = chunk;
    return (size_t)len;
}

static size_t read_files(struct log_scan *scan, const Pb__LogCursor *cursor, struct buf *listing, size_t room,
                         Pb__ContainerLogs *logs)
{
    struct log_file *files = (void *)listing->data;
    size_t count = listing->len / sizeof(*files), taken = 0;
    scan->arena.failed |= listing->failed;
    if (count == 0 || !(logs->chunks = ARENA_ARRAY(&scan->arena, Pb__LogChunk *, count)))
        return 0;
    qsort(files, count, sizeof(*files), by_name);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || strcmp(files[i].name, files[i - 1].name) != 0)
            taken += read_file(scan, &files[i], offset_of(cursor, files[i].name), room - taken, logs);
    return taken;
}

static size_t read_container(struct log_scan *scan, size_t index, size_t room, int *dir_fds,
                             Pb__ContainerLogs *logs)
{
    const Pb__LogCursor *cursor = scan->request->cursors[index];
    enum log_writer writer = scan->writers[index];
    const struct audience *audience = scan->audiences ? &scan->audiences[index] : NULL;
    logs->container_id = cursor->container_id;
    /* Logs that outlived the node's knowledge of their owner are for administrators only. */
    if (audience && !audience_includes(audience, scan->access, &scan->reader, scan->call_arena)) {
        PB_SET(logs, unknown, true);
        scan->is_denied |= audience->owner != NULL;
        scan->has_news |= scan->is_denied;
        return 0;
    }
    AUTO_BUF struct buf listing = {0};
    bool has_folder = false;
    for (size_t i = 0; i < scan->roots->count; i++) {
        dir_fds[i] = layout_open_logs(scan->roots->paths[i], container_id_from_wire(cursor->container_id));
        has_folder |= dir_fds[i] >= 0;
        if (writer == LOG_WRITER_LIVE)
            watch(scan, dir_fds[i]);
        list_files(dir_fds[i], &scan->arena, &listing);
    }
    size_t taken = read_files(scan, cursor, &listing, room, logs);
    for (size_t i = 0; i < scan->roots->count; i++)
        cleanup_close(&dir_fds[i]);
    if (writer == LOG_WRITER_UNKNOWN && !has_folder)
        PB_SET(logs, unknown, true);
    else if (writer != LOG_WRITER_LIVE && !logs->more)
        PB_SET(logs, complete, true);
    scan->has_news |= taken > 0 || logs->complete || logs->more;
    return taken;
}

void log_scan_run(struct log_scan *scan)
{
    size_t count = scan->request->n_cursors, room = MIN(scan->request->max_bytes, MAX_REPLY_BYTES);
    arena_fini(&scan->arena);
    scan->has_news = scan->is_blind = false;
    scan->watches.len = 0;
    pb__read_logs_response__init(&scan->response);
    scan->response.containers = ARENA_ARRAY(&scan->arena, Pb__ContainerLogs *, count + 1);
    int *dir_fds = ARENA_ARRAY(&scan->arena, int, scan->roots->count);
    for (size_t i = 0; i < count; i++) {
        Pb__ContainerLogs *logs = wire_new(&pb__container_logs__descriptor, &scan->arena);
        if (scan->arena.failed)
            return;
        scan->response.containers[scan->response.n_containers++] = logs;
        /* An even share of what is left, so that one talkative container does not starve those after it. */
        room -= read_container(scan, i, (room + count - i - 1) / (count - i), dir_fds, logs);
    }
}
