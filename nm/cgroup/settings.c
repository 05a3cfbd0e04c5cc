/* Limits go to the kernel through libcgroup. */
#include <assert.h>
#include <errno.h>
#include <stdarg.h>

#include "nm/cgroup/backend.h"

void cgroup_settings_add(struct cgroup_settings *settings, const char *controller, const char *file,
                         const char *format, ...)
{
    assert(settings->count < ARRAY_LEN(settings->items));
    struct cgroup_setting *setting = &settings->items[settings->count++];
    setting->controller = controller;
    setting->file = file;
    va_list values;
    va_start(values, format);
    vsnprintf(setting->value, sizeof(setting->value), format, values);
    va_end(values);
}

static int describe(struct cgroup *cgroup, const struct cgroup_settings *settings)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < settings->count; i++) {
        const struct cgroup_setting *setting = &settings->items[i];
        struct cgroup_controller *controller = cgroup_get_controller(cgroup, setting->controller);
        if (!controller)
            controller = cgroup_add_controller(cgroup, setting->controller);
        rc = controller ? cgroup_add_value_string(controller, setting->file, setting->value) : ECGFAIL;
    }
    return rc;
}

int cgroup_settings_apply(const struct cgroup_settings *settings, const struct cgroups *cgroups,
                          enum tree tree, const char *name, bool create, struct error *err)
{
    const struct hierarchy *hierarchy = &cgroups->trees[tree].hierarchy;
    const char *own = hierarchy->own + hierarchy->mount_len;
    AUTO_FREE char *path = NULL;
    if (asprintf(&path, "%s/%s/%s", own, cgroups->parent.name, name) < 0) {
        path = NULL;
        return error_sys(err, -ENOMEM, "set the limits of %s", name);
    }
    struct cgroup *cgroup = cgroup_new_cgroup(path);
    int rc = cgroup ? describe(cgroup, settings) : ECGFAIL;
    if (rc == 0)
        rc = create ? cgroup_create_cgroup(cgroup, true) : cgroup_modify_cgroup(cgroup);
    cgroup_free(&cgroup);
    if (rc != 0)
        return error_set(err, -EIO, "set the limits of %s/%s/%s: %s", hierarchy->own, cgroups->parent.name,
                         name, cgroup_strerror(rc));
    return 0;
}
