/* Small operations on files and folders. They block, and return a negative errno on failure. */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <sys/types.h>

#include "common/error.h"

#define AUTO_CLOSEDIR __attribute__((cleanup(cleanup_closedir)))

static inline void cleanup_closedir(DIR **dir)
{
    if (*dir)
        closedir(*dir);
}

/* Zero or -ENAMETOOLONG. */
int path_format(char path[PATH_MAX], const char *format, ...) PRINTF_LIKE(2, 3);
/* Whether `path` is relative and has no ".." in it. */
bool path_stays_inside(const char *path);
/* Ignores case. */
bool text_ends_with(const char *text, const char *suffix);

/* Neither follows a symbolic link in the last part of `name`. folder_list gives NULL on failure. */
int folder_open(int parent_fd, const char *name);
DIR *folder_list(int parent_fd, const char *name);
/* Skips "." and "..". Accepts NULL. */
const struct dirent *folder_next(DIR *dir);

/* Makes a folder unless it exists, and its missing parents with mode 0755. */
int folder_make(const char *path, mode_t mode, struct error *err);
/* Removes a file or a whole tree, whatever its permissions and depth, without following links or entering
 * other file systems. That it is missing is no failure. */
int tree_remove(const char *path, struct error *err);

int file_write_all(int fd, const void *bytes, size_t len);
/* Fails if the name is taken. */
int file_create(int dir_fd, const char *name, mode_t mode, const void *bytes, size_t len);
/* Reads the start of a small file into `text` and returns that. It is empty on failure. */
char *file_read_text(int dir_fd, const char *name, char *text, size_t size);
/* Opens a regular file to read, and nothing else: no link, pipe or device. */
int file_open_regular(int dir_fd, const char *name, uint64_t *size);
