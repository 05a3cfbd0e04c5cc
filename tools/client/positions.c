#include "tools/client/positions.h"

#include <errno.h>
#include <string.h>

#include "proto/convert.h"

/* Without an identity, which an older node does not give, a file goes by its name. */
static Pb__LogPosition *find(const struct log_positions *positions, uint64_t identity, const char *name)
{
    for (size_t i = positions->count; i-- > 0;)
        if (identity ? positions->files[i]->identity == identity
                     : strcmp(positions->files[i]->file, name) == 0)
            return positions->files[i];
    return NULL;
}

uint64_t log_positions_offset(const struct log_positions *positions, uint64_t identity)
{
    const Pb__LogPosition *position = find(positions, identity, "");
    return position ? position->offset : 0;
}

static Pb__LogPosition *add(struct log_positions *positions, const Pb__LogChunk *chunk)
{
    size_t count = positions->count;
    bool is_full = (count & (count - 1)) == 0; /* The array doubles. */
    Pb__LogPosition **files =
        is_full ? ARENA_ARRAY(&positions->arena, Pb__LogPosition *, MAX(2 * count, 1)) : positions->files;
    Pb__LogPosition *added = wire_new(&pb__log_position__descriptor, &positions->arena);
    if (!files || !added || !(added->file = arena_strdup(&positions->arena, chunk->file)))
        return NULL;
    for (size_t i = 0; is_full && i < count; i++)
        files[i] = positions->files[i];
    if (chunk->identity)
        PB_SET(added, identity, chunk->identity);
    files[positions->count++] = added;
    positions->files = files;
    return added;
}

int log_positions_advance(struct log_positions *positions, Pb__LogChunk *chunk)
{
    if (!chunk->file)
        return -EPROTO;
    Pb__LogPosition *position = find(positions, chunk->identity, chunk->file) ?: add(positions, chunk);
    if (!position)
        return -ENOMEM;
    if (chunk->was_truncated)
        position->offset = 0;
    if (position->offset > chunk->offset && chunk->data.len > 0) {
        size_t seen = MIN(position->offset - chunk->offset, chunk->data.len);
        chunk->offset += seen;
        chunk->data.data += seen;
        chunk->data.len -= seen;
    }
    PB_SET(position, offset, MAX(position->offset, chunk->offset + chunk->data.len));
    return 0;
}
