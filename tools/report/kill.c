/* heddle kill */
#include "tools/client/queries.h"

static int run(const struct args *args, struct error *err)
{
    AUTO_SESSION struct session session;
    struct app_id app;
    const Pb__ApplicationReport *report;
    int rc = session_open_for_app(&session, args, &app, err);
    if (rc < 0 || (rc = query_report(&session, app, args->arena, &report, err)) < 0)
        return rc;
    bool was_over = report_is_over(report);
    if (!was_over && ((rc = app_kill(&session, app, "Killed with `heddle kill`.", err)) < 0 ||
                      (rc = query_report(&session, app, args->arena, &report, err)) < 0))
        return rc;
    if (was_over || report->yarn_application_state != PB__YARN_APPLICATION_STATE__KILLED) {
        printf("%s had already ended: %s.\n", app_id_text(app).text, report_final_status(report));
        return 0;
    }
    app_await_containers(&session, app);
    printf("Killed %s.\n", app_id_text(app).text);
    return 0;
}

const struct command kill_command = {
    .name = "kill",
    .operands = "APP",
    .summary = "Kill an application",
    .examples = "  heddle kill application_1700000000000_0001\n",
    .finds_cluster = true,
    .operand_count = 1,
    .run = run,
};
