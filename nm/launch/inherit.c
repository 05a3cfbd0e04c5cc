#include "nm/launch/inherit.h"

#include <stdio.h>
#include <string.h>

#include "common/log.h"
#include "nm/disk/files.h"

/* The folder above the bin/ that holds the first `program` on PATH, after links. */
static const char *home_on_path(const char *program, struct arena *arena)
{
    const char *tail = arena_printf(arena, "/bin/%s", program);
    for (char *rest = arena_strdup(arena, getenv("PATH")); rest && tail;) {
        char path[PATH_MAX], real[PATH_MAX];
        if (path_format(path, "%s/%s", strsep(&rest, ":"), program) == 0 && realpath(path, real) &&
            text_ends_with(real, tail))
            return arena_printf(arena, "%.*s", (int)(strlen(real) - strlen(tail)), real);
    }
    return NULL;
}

static const char *work_out(const char *name, struct arena *arena)
{
    static const char *const parts[][2] = {
        {"HADOOP_HOME", ""},          {"HADOOP_COMMON_HOME", "common"},    {"HADOOP_HDFS_HOME", "hdfs"},
        {"HADOOP_YARN_HOME", "yarn"}, {"HADOOP_MAPRED_HOME", "mapreduce"},
    };
    if (strcmp(name, "JAVA_HOME") == 0)
        return home_on_path("java", arena);
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        if (strcmp(name, parts[i][0]) != 0)
            continue;
        const char *home = getenv("HADOOP_HOME") ?: home_on_path("hadoop", arena);
        char jars[PATH_MAX];
        if (home && path_format(jars, "%s/share/hadoop/%s", home, parts[i][1]) == 0 &&
            access(jars, F_OK) == 0)
            return home;
    }
    return NULL;
}

static bool assigns(const char *line, const char *name)
{
    line += strspn(line, " \t");
    if (strncmp(line, "export ", strlen("export ")) == 0)
        line += strlen("export") + strspn(line + strlen("export"), " \t");
    return strncmp(line, name, strlen(name)) == 0 && line[strlen(name)] == '=';
}

static void warn_if_assigned(const char *conf_dir, const char *script, const char *name, const char *value)
{
    char path[PATH_MAX];
    FILE *file = path_format(path, "%s/%s", conf_dir, script) == 0 ? fopen(path, "re") : NULL;
    if (!file)
        return;
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    for (int number = 1; getline(&line, &size, file) > 0; number++) {
        if (assigns(line, name)) {
            log_warn("%s:%d: Heddle does not run this file, so containers get %s as %s. Set it in the "
                     "NodeManager's environment",
                     path, number, value ?: "nothing", name);
            break;
        }
    }
    fclose(file);
}

const char *inherit_variable(const char *name, const char *conf_dir, struct arena *arena)
{
    const char *value = conf_dir && strcmp(name, "HADOOP_CONF_DIR") == 0 ? conf_dir : getenv(name);
    if (value)
        return value;
    value = work_out(name, arena);
    if (conf_dir) {
        warn_if_assigned(conf_dir, "hadoop-env.sh", name, value);
        warn_if_assigned(conf_dir, "yarn-env.sh", name, value);
    }
    return value;
}
