/* What config.c, which holds the keys, shares with config_xml.c and config_value.c. */
#pragma once

#include "common/arena.h"
#include "common/config.h"
#include "common/table.h"

struct config_entry {
    struct config_item item; /* The value is NULL if a file only made the key final. */
    const char *written_key; /* The spelling at the origin, which may be a deprecated one. */
    const char *expanded;    /* What a getter last made of the value, if it has variables. */
    const char *resolved;    /* The last copy that a getter made, so that reading again costs no memory. */
    bool is_given;           /* As opposed to a default. */
};

struct config {
    struct arena arena;   /* Entries and every string. */
    struct table entries; /* By key. */
    struct config_entry **given;
    size_t given_count, given_capacity;
};

/* By a key's current or deprecated name. NULL if it has no value. */
struct config_entry *config_find(const struct config *config, const char *key);

/* Takes one <property>, unless its key is final already. A NULL value leaves the earlier one. Copies the
 * strings, and fails only with -ENOMEM. */
int config_define(struct config *config, const struct config_item *property);

/* As in Java, a number may end in f or d. */
bool config_parse_double(const char *text, double *value);

/* Cuts white space and control characters from both ends, in place, and returns the new start. */
char *config_trim(char *text);
