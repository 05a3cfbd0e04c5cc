#include "nm/launch/script.h"

#include <errno.h>
#include <string.h>

#include "nm/launch/environment.h"

#define ADD_OPENS_CALL "$(heddle_add_opens)"

/* Which Java a container runs is known only once its JAVA_HOME has been expanded, in its work folder. */
static const char add_opens_function[] =
    "heddle_add_opens() {\n"
    "  local line\n"
    "  [[ -f $JAVA_HOME/release ]] || return 0\n"
    "  while read -r line || [[ $line ]]; do\n"
    "    if [[ $line =~ ^JAVA_VERSION=.([0-9]+) ]] && ((BASH_REMATCH[1] >= 17)); then\n"
    "      echo --add-opens=java.base/java.lang=ALL-UNNAMED --add-exports=java.base/sun.net.dns=ALL-UNNAMED "
    "\\\n"
    "        --add-exports=java.base/sun.net.util=ALL-UNNAMED\n"
    "    fi\n"
    "  done <\"$JAVA_HOME/release\"\n"
    "}\n";

static void put_expanded(struct buf *out, const char *text, const char *log_dir)
{
    const char *const replacements[][2] = {
        {"<LOG_DIR>", log_dir}, {"<CPS>", ":"}, {"<ADD_OPENS>", ADD_OPENS_CALL}, {"{{", "$"}, {"}}", ""},
    };
    while (*text) {
        size_t len = strcspn(text, "<{}"), i = 0;
        buf_append(out, text, len);
        text += len;
        while (i < ARRAY_LEN(replacements) &&
               strncmp(text, replacements[i][0], strlen(replacements[i][0])) != 0)
            i++;
        if (i < ARRAY_LEN(replacements)) {
            buf_puts(out, replacements[i][1]);
            text += strlen(replacements[i][0]);
        } else if (*text) {
            buf_append(out, text++, 1);
        }
    }
}

static void export_text(struct buf *out, const struct variables *variables)
{
    for (size_t i = 0; i < variables->count; i++) {
        buf_printf(out, "export %s=\"", variables->items[i].name);
        for (const char *at = variables->items[i].value; *at; at++) {
            if (strchr("\\\"$`", *at))
                buf_puts(out, "\\");
            buf_append(out, at, 1);
        }
        buf_puts(out, "\"\n");
    }
}

/* The operator's value follows the application's. Its $NAMEs are the application's, or else the daemon's. */
static void add_admin_variable(struct variables *all, const struct variable *admin, struct arena *arena)
{
    AUTO_BUF struct buf value = {0};
    const struct variable *given = variables_find(all, admin->name, strlen(admin->name));
    if (given)
        buf_printf(&value, "%s:", given->value);
    for (const char *at = admin->value; *at;) {
        size_t len = *at == '$' ? variable_name_len(at + 1) : 0;
        if (len == 0) {
            buf_append(&value, at++, 1);
            continue;
        }
        const struct variable *mentioned = variables_find(all, at + 1, len);
        const char *name = arena_printf(arena, "%.*s", (int)len, at + 1);
        buf_puts(&value, mentioned ? mentioned->value : (name ? getenv(name) : NULL) ?: "");
        at += 1 + len;
    }
    variables_put(all, admin->name, arena_strdup(arena, buf_text(&value)) ?: "");
    arena->failed |= value.failed;
}

static struct variables gather(const struct script_input *input, struct arena *arena)
{
    const struct launch_settings *settings = input->settings;
    const Pb__ContainerLaunchContext *context = input->context;
    struct variables all = {
        .items = ARENA_ARRAY(arena, struct variable, context->n_environment + settings->admin.count + 1)};
    if (!all.items)
        return all;
    for (size_t i = 0; i < context->n_environment; i++)
        variables_put(&all, context->environment[i]->key ?: "", context->environment[i]->value ?: "");
    for (size_t i = 0; i < settings->admin.count; i++)
        add_admin_variable(&all, &settings->admin.items[i], arena);
    if (settings->forced_path) {
        const struct variable *given = variables_find(&all, "PATH", strlen("PATH"));
        const char *rest = given && *given->value ? given->value : "$PATH";
        variables_put(&all, "PATH", arena_printf(arena, "%s:%s", settings->forced_path, rest) ?: "");
    }
    for (size_t i = 0; i < all.count; i++) {
        AUTO_BUF struct buf value = {0};
        put_expanded(&value, all.items[i].value, input->log_dir);
        all.items[i].value = arena_strdup(arena, buf_text(&value)) ?: "";
        arena->failed |= value.failed;
    }
    return all;
}

/* Exports a variable after those that its value mentions. Of a cycle, the first one met comes last. */
static void export_in_order(struct buf *out, const struct variables *all, size_t index, bool *seen)
{
    if (seen[index])
        return;
    seen[index] = true;
    const struct variable *variable = &all->items[index];
    for (const char *at = variable->value; (at = strpbrk(at, "\\$")) && at[1];) {
        if (*at == '\\') {
            at += 2;
            continue;
        }
        bool calls = strncmp(at, ADD_OPENS_CALL, strlen(ADD_OPENS_CALL)) == 0;
        at += 1 + strspn(at + 1, "{#");
        const char *name = calls ? "JAVA_HOME" : at;
        const struct variable *mentioned = variables_find(all, name, variable_name_len(name));
        if (mentioned)
            export_in_order(out, all, (size_t)(mentioned - all->items), seen);
    }
    buf_printf(out, "export %s=\"%s\"\n", variable->name, variable->value);
}

static void export_given(struct buf *out, const struct script_input *input, struct arena *arena)
{
    struct variables all = gather(input, arena);
    bool *seen = ARENA_ARRAY(arena, bool, all.count + 1);
    if (arena->failed)
        return;
    for (size_t i = 0; i < all.count; i++) {
        const char *name = all.items[i].name;
        seen[i] = variables_find(&input->node, name, strlen(name)) || strcmp(name, "JVM_PID") == 0;
    }
    for (size_t i = 0; i < all.count; i++)
        export_in_order(out, &all, i, seen);
}

int script_compose(const struct script_input *input, struct buf *script)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf body = {0};
    /* A stock NodeManager ends up giving containers bash's default PATH, so that follows the inherited one.
     */
    bool inherits_path = variables_find(&input->settings->inherited, "PATH", strlen("PATH")) != NULL;
    buf_puts(&body, inherits_path ? "default_path=$PATH\n" : "");
    export_text(&body, &input->settings->inherited);
    buf_puts(&body, inherits_path ? "PATH+=:$default_path\n" : "");
    export_text(&body, &input->node);
    buf_puts(&body, "export JVM_PID=\"$$\"\n");
    export_given(&body, input, &arena);
    buf_puts(&body, "exec /bin/bash -c \"");
    for (size_t i = 0; i < input->context->n_command; i++) {
        buf_puts(&body, i ? " " : "");
        put_expanded(&body, input->context->command[i], input->log_dir);
    }
    buf_puts(&body, "\"\n");

    buf_puts(script, "#!/bin/bash\nset -o pipefail -e\n");
    if (strstr(buf_text(&body), ADD_OPENS_CALL))
        buf_puts(script, add_opens_function);
    buf_append(script, body.data, body.len);
    return arena.failed || body.failed || script->failed ? -ENOMEM : 0;
}
