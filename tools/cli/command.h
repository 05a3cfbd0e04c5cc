/* A subcommand of `heddle`: its help, its flags and its parsed command line. To add one, define a
 * `struct command` in a file of its own and list it in tools/main.c. */
#pragma once

#include <errno.h>

#include "common/arena.h"
#include "common/error.h"

/* The error code for a mistake on the command line. The exit status is then 2 instead of 1. */
enum { BAD_USAGE = -EBADRQC };

struct flag {
    const char *name;  /* With its dashes. */
    const char *value; /* What help calls the value; NULL for a switch. */
    const char *help;
    const char *short_name;
};

struct args;

struct command {
    const char *name;
    const char *operands; /* As help shows them; NULL if there are none. */
    const char *summary;  /* NULL keeps the command out of the list. */
    const char *details;
    const char *examples;
    const struct flag *flags; /* NULL, or ends with an empty one. */
    bool finds_cluster;       /* Takes --conf and --dir. */
    bool reports;             /* Takes --json. */
    /* The operands are a command line, so the first one ends our flags. Otherwise there are exactly
     * `operand_count`. */
    bool wraps_command;
    size_t operand_count;
    bool takes_more_operands; /* Then `operand_count` is the least. */
    /* Returns the exit status, or a negative errno with `err` filled. */
    int (*run)(const struct args *args, struct error *err);
};

struct args {
    struct arena *arena; /* Lives until the command has returned. */
    const char **operands;
    size_t operand_count;
    struct given_flag *given;
    size_t given_count;
};

/* `words` are those after the command's name, and are borrowed. Stops at --help. */
int args_parse(const struct command *command, const char *const *words, size_t count, struct arena *arena,
               struct args *args, struct error *err);

/* The last value of a flag, "" for a switch, or NULL if it was not given. */
const char *args_value(const struct args *args, const char *name);
/* The next value of a flag that may be repeated, or NULL. Start *cursor at zero. */
const char *args_next(const struct args *args, const char *name, size_t *cursor);
/* Leaves *value alone if the flag was not given. */
int args_number(const struct args *args, const char *name, int64_t min, int64_t max, int64_t *value,
                struct error *err);
/* Splits the KEY=VALUE that `name` was given. The key is in the arena. */
int args_split(const struct args *args, const char *name, const char *pair, const char **key,
               const char **value, struct error *err);

void command_print_help(const struct command *command);
