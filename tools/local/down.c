/* heddle down */
#include "tools/cli/command.h"
#include "tools/local/process.h"

static int run(const struct args *args, struct error *err)
{
    AUTO_FOLDER struct folder folder;
    int rc = folder_open(&folder, args_value(args, "--dir"), FOLDER_CHANGE, args->arena, err);
    if (rc < 0 && rc != -ENOENT)
        return rc;

    bool was_running = false;
    if (rc == 0) {
        struct process daemons[1 + LOCAL_NODES_MAX];
        for (int i = 0; i <= LOCAL_NODES_MAX; i++) {
            daemons[i] = process_find(&folder, i);
            was_running |= daemons[i].pid != 0;
        }
        /* The nodes go first, since they report to the ResourceManager as they leave. */
        rc = processes_stop(daemons + 1, LOCAL_NODES_MAX, err);
        int rm_rc = processes_stop(daemons, 1, rc == 0 ? err : NULL);
        if (rc < 0 || rm_rc < 0)
            return rc < 0 ? rc : rm_rc;
    }
    printf("%s in %s.\n", was_running ? "Stopped the cluster" : "No cluster is running", folder.path);
    return 0;
}

const struct command down_command = {
    .name = "down",
    .summary = "Stop the cluster that `heddle up` started",
    .details = "Returns once the daemons, their containers and their cgroups are gone. The folder keeps the\n"
               "settings and the logs.\n",
    .examples = "  heddle down\n"
                "  heddle down --dir ./cluster\n",
    .flags = (const struct flag[]){{"--dir", "DIR", "The folder that `heddle up` was given", NULL}, {0}},
    .run = run,
};
