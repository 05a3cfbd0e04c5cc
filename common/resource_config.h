/* Resource types and amounts from the configuration. */
#pragma once

#include "common/config.h"
#include "common/resource.h"

/* Memory, vcores, and the extras that yarn.resource-types lists. */
int resource_types_from_config(struct config *config, struct resource_types *types, struct error *err);

/* Reads an amount such as "4" or "16Gi", in the units of `type`. A bare number is in those units already.
 * Leaves *amount alone if the key is unset. */
int resource_amount_from_config(struct config *config, const char *key, const struct resource_type *type,
                                int64_t *amount, struct error *err);
