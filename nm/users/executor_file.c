#include "nm/users/executor_file.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "nm/disk/files.h"

static char *trim(char *text)
{
    while (isspace((uint8_t)*text))
        text++;
    for (size_t len = strlen(text); len > 0 && isspace((uint8_t)text[len - 1]);)
        text[--len] = '\0';
    return text;
}

static int load_line(char *line, const char *origin, struct config *config, struct error *err)
{
    char *key = trim(strsep(&line, "="));
    if (!line || !*key)
        return error_set(err, -EINVAL, "%s: expected KEY=VALUE, not \"%s\"", origin, key);
    if (strpbrk(line, "\"'"))
        return error_set(err, -EINVAL, "%s: the value of %s may have no quotes", origin, key);
    for (char *at = key; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    return config_set(config, key, trim(line), origin, err);
}

int executor_file_load(const char *conf_dir, struct config *config, struct error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char path[PATH_MAX], origin[PATH_MAX];
    if (path_format(path, "%s/container-executor.cfg", conf_dir) < 0)
        return error_sys(err, -ENAMETOOLONG, "read %s", conf_dir);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    struct stat status;
    if (!file || fstat(fileno(file), &status) < 0)
        return errno == ENOENT ? 0 : error_sys(err, -errno, "read %s", path);
    if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(err, -EPERM, "%s must belong to root, and be writable by nobody else", path);

    AUTO_FREE char *line = NULL;
    size_t size = 0;
    int rc = 0;
    for (int number = 1; rc == 0 && getline(&line, &size, file) >= 0; number++) {
        char *text = line;
        if (number == 1 && strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
            text += strlen(byte_order_mark);
        if (strchr(trim(text), '\r'))
            return error_set(err, -EINVAL, "%s:%d: its lines must end with a line feed", path, number);
        text[strcspn(text, "#")] = '\0';
        text = trim(text);
        if (*text == '[')
            break;
        path_format(origin, "%s:%d", path, number);
        rc = *text ? load_line(text, origin, config, err) : 0;
    }
    return rc == 0 && ferror(file) ? error_sys(err, -EIO, "read %s", path) : rc;
}
