/* Resources and times, in the forms that all reports share. */
#pragma once

#include "tools/cli/json.h"
#include "tools/cli/units.h"
#include "tools/client/queries.h"

/* {"memory_mb", "vcores"}, and each extra resource under its name. NULL gives zeros. */
json_t *resource_json(const Pb__Resource *resource);
/* Milliseconds since 1970, or null for a time that has not come. */
json_t *time_json(int64_t ms);
/* From start to finish, or to now without one. Empty without a start. */
struct unit_text elapsed_text(int64_t start_ms, int64_t finish_ms);
