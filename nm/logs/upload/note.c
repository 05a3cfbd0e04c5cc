#include "nm/logs/upload/note.h"

#include <errno.h>

#include "nm/disk/files.h"

enum { NOTE_MAX_BYTES = 256 << 20 };

int note_write(int dir_fd, const char *name, const struct buf *content)
{
    char fresh[PATH_MAX];
    int rc = content->failed ? -ENOMEM : path_format(fresh, "%s.new", name);
    if (rc < 0)
        return rc;
    unlinkat(dir_fd, fresh, 0);
    rc = file_create(dir_fd, fresh, 0600, content->data, content->len);
    if (rc == 0 && renameat(dir_fd, fresh, dir_fd, name) < 0)
        rc = -errno;
    if (rc < 0)
        unlinkat(dir_fd, fresh, 0);
    return rc;
}

struct cursor note_read(int dir_fd, const char *name, struct arena *arena)
{
    uint64_t size;
    AUTO_CLOSE int fd = file_open_regular(dir_fd, name, &size);
    uint8_t *bytes = fd >= 0 && size > 0 && size <= NOTE_MAX_BYTES ? arena_alloc(arena, size) : NULL;
    bool is_whole = bytes && read(fd, bytes, size) == (ssize_t)size;
    return cursor_over((ProtobufCBinaryData){is_whole ? size : 0, bytes});
}
