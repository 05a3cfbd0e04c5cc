/* getopt_long is not used because it accepts abbreviations, which a later flag would break. */
#include "tools/cli/command.h"

#include <inttypes.h>
#include <string.h>

#include "tools/cli/units.h"

struct given_flag {
    const char *name, *value;
};

static const struct flag cluster_flags[] = {
    {"--conf", "DIR", "The cluster's configuration (default: $HADOOP_CONF_DIR, else that of `heddle up`)",
     NULL},
    {"--dir", "DIR", "The cluster that `heddle up --dir DIR` started", NULL},
    {0},
};
static const struct flag report_flags[] = {{"--json", NULL, "Print JSON", NULL}, {0}};
static const struct flag help_flags[] = {{"--help", NULL, "Print this help", "-h"}, {0}};

static const struct flag *flag_at(const struct command *command, size_t index)
{
    const struct flag *groups[] = {command->flags, command->finds_cluster ? cluster_flags : NULL,
                                   command->reports ? report_flags : NULL, help_flags};
    for (size_t i = 0; i < ARRAY_LEN(groups); i++)
        for (const struct flag *flag = groups[i]; flag && flag->name; flag++)
            if (index-- == 0)
                return flag;
    return NULL;
}

/* *value is what the word itself holds, as in --nodes=2 and -n2, or NULL. */
static const struct flag *flag_find(const struct command *command, const char *word, const char **value)
{
    bool is_long = word[1] == '-';
    size_t len = is_long ? strcspn(word, "=") : 2;
    *value = word[len] ? word + len + is_long : NULL;
    const struct flag *flag;
    for (size_t i = 0; (flag = flag_at(command, i)); i++) {
        const char *name = is_long ? flag->name : flag->short_name;
        if (name && strlen(name) == len && memcmp(name, word, len) == 0)
            break;
    }
    return flag;
}

static int check_operands(const struct command *command, const struct args *args, struct error *err)
{
    if (args->operand_count < (command->wraps_command ? 1 : command->operand_count))
        return error_set(err, BAD_USAGE, "expected %s", command->operands);
    if (!command->wraps_command && !command->takes_more_operands &&
        args->operand_count > command->operand_count)
        return error_set(err, BAD_USAGE, "unexpected argument \"%s\"",
                         args->operands[command->operand_count]);
    return 0;
}

int args_parse(const struct command *command, const char *const *words, size_t count, struct arena *arena,
               struct args *args, struct error *err)
{
    *args = (struct args){
        .arena = arena,
        .operands = ARENA_ARRAY(arena, const char *, count + 1),
        .given = ARENA_ARRAY(arena, struct given_flag, count + 1),
    };
    if (!args->operands || !args->given)
        return error_sys(err, -ENOMEM, "read the command line");

    bool flags_ended = false;
    for (size_t i = 0; i < count; i++) {
        const char *word = words[i], *value;
        if (flags_ended || word[0] != '-' || !word[1]) {
            args->operands[args->operand_count++] = word;
            flags_ended |= command->wraps_command;
            continue;
        }
        if (strcmp(word, "--") == 0) {
            flags_ended = true;
            continue;
        }
        const struct flag *flag = flag_find(command, word, &value);
        if (!flag)
            return error_set(err, BAD_USAGE, "unknown flag %s", word);
        if (!flag->value && value)
            return error_set(err, BAD_USAGE, "%s takes no value", flag->name);
        if (flag->value && !value && i + 1 < count && strcmp(words[i + 1], "--") != 0)
            value = words[++i];
        if (flag->value && (!value || !*value))
            return error_set(err, BAD_USAGE, "%s needs a value: %s %s", flag->name, flag->name, flag->value);
        args->given[args->given_count++] = (struct given_flag){flag->name, value ? value : ""};
        if (flag == help_flags)
            return 0;
    }
    return check_operands(command, args, err);
}

const char *args_next(const struct args *args, const char *name, size_t *cursor)
{
    while (*cursor < args->given_count) {
        const struct given_flag *given = &args->given[(*cursor)++];
        if (strcmp(given->name, name) == 0)
            return given->value;
    }
    return NULL;
}

const char *args_value(const struct args *args, const char *name)
{
    const char *last = NULL, *value;
    for (size_t cursor = 0; (value = args_next(args, name, &cursor));)
        last = value;
    return last;
}

int args_number(const struct args *args, const char *name, int64_t min, int64_t max, int64_t *value,
                struct error *err)
{
    const char *text = args_value(args, name);
    if (text && number_parse(text, min, max, value) < 0)
        return error_set(err, BAD_USAGE,
                         "%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"", name, min,
                         max, text);
    return 0;
}

int args_split(const struct args *args, const char *name, const char *pair, const char **key,
               const char **value, struct error *err)
{
    const char *equals = strchr(pair, '=');
    if (!equals || equals == pair)
        return error_set(err, BAD_USAGE, "%s takes KEY=VALUE, not \"%s\"", name, pair);
    *key = arena_printf(args->arena, "%.*s", (int)(equals - pair), pair);
    *value = equals + 1;
    return *key ? 0 : error_sys(err, -ENOMEM, "%s", name);
}

void command_print_help(const struct command *command)
{
    printf("Usage: heddle %s [FLAG]...%s%s\n\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "");
    if (command->summary)
        printf("%s.\n\n", command->summary);
    if (command->details)
        printf("%s\n", command->details);
    puts("Flags:");
    const struct flag *flag;
    for (size_t i = 0; (flag = flag_at(command, i)); i++) {
        int width = printf("  %s%s%s %s", flag->short_name ? flag->short_name : "",
                           flag->short_name ? ", " : "", flag->name, flag->value ? flag->value : "");
        printf("%*s %s\n", MAX(0, 24 - width), "", flag->help);
    }
    if (command->examples)
        printf("\nExamples:\n%s", command->examples);
}
