#include "tools/report/amounts.h"

#include <string.h>

#include "common/clock.h"

json_t *resource_json(const Pb__Resource *resource)
{
    json_t *object = json_pack("{sI si}", "memory_mb", (json_int_t)(resource ? MAX(resource->memory, 0) : 0),
                               "vcores", resource ? MAX(resource->virtual_cores, 0) : 0);
    for (size_t i = 0; object && resource && i < resource->n_resource_value_map; i++) {
        const Pb__ResourceInformation *extra = resource->resource_value_map[i];
        if (strcmp(extra->key, "memory-mb") != 0 && !json_object_get(object, extra->key))
            json_object_set_new(object, extra->key, json_integer(extra->value));
    }
    return object;
}

json_t *time_json(int64_t ms)
{
    return ms > 0 ? json_integer(ms) : json_null();
}

struct unit_text elapsed_text(int64_t start_ms, int64_t finish_ms)
{
    if (start_ms <= 0)
        return (struct unit_text){""};
    return duration_text((finish_ms > 0 ? finish_ms : clock_wall_ms()) - start_ms);
}
