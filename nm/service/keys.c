#include "nm/service/keys.h"

#include <errno.h>

int rolling_key_update(struct rolling_key *key, const Pb__MasterKey *wire)
{
    struct master_key fresh = {0};
    if (!wire)
        return 0;
    if (master_key_set(&fresh, wire->key_id, wire->bytes) < 0)
        return -EINVAL;
    if (fresh.id != key->current.id)
        key->previous = key->current;
    key->current = fresh;
    return 0;
}

const struct master_key *rolling_key_find(const struct rolling_key *key, int32_t id)
{
    if (key->current.len && key->current.id == id)
        return &key->current;
    return key->previous.len && key->previous.id == id ? &key->previous : NULL;
}
