#include "nm/containers/barred.h"

#include <errno.h>

enum { SWEEP_INTERVAL_MS = 60000 };

static bool has_id(const void *bar, const void *id)
{
    return container_id_equal(((const struct bar *)bar)->id, *(const struct container_id *)id);
}

const struct bar *barred_find(const struct barred *barred, struct container_id id)
{
    return table_find(&barred->bars, container_id_hash(id), has_id, &id);
}

static void sweep(struct barred *barred, int64_t now_ms)
{
    struct table kept = {0};
    barred->next_sweep_ms = now_ms + SWEEP_INTERVAL_MS;
    TABLE_EACH(bar, &barred->bars, struct bar) {
        if (bar->until_ms >= now_ms && table_add(&kept, container_id_hash(bar->id), bar) < 0) {
            table_fini(&kept);
            return;
        }
    }
    TABLE_EACH(bar, &barred->bars, struct bar) {
        if (bar->until_ms < now_ms)
            free(bar);
    }
    table_fini(&barred->bars);
    barred->bars = kept;
}

int barred_put(struct barred *barred, struct bar bar, int64_t now_ms)
{
    if (now_ms >= barred->next_sweep_ms)
        sweep(barred, now_ms);
    struct bar *stored = table_find(&barred->bars, container_id_hash(bar.id), has_id, &bar.id);
    if (!stored && (!(stored = malloc(sizeof(*stored))) ||
                    table_add(&barred->bars, container_id_hash(bar.id), stored) < 0)) {
        free(stored);
        return -ENOMEM;
    }
    *stored = bar;
    return 0;
}

void barred_fini(struct barred *barred)
{
    TABLE_EACH(bar, &barred->bars, struct bar)
        free(bar);
    table_fini(&barred->bars);
}
