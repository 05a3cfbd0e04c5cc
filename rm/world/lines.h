/* Plain files of words, with comments from a # to the end of the line. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

/* Returns zero or a negative errno, which ends the reading. It may change `line`. */
typedef int line_fn(void *context, const char *path, size_t number, char *line);

int lines_read(const char *path, line_fn *on_line, void *context, struct error *err);
/* Cuts the next word off *line. NULL at its end or at a comment. */
char *line_next_word(char **line);

/* `path` itself if it is absolute or `dir` is NULL. NULL without memory. */
const char *path_from(struct arena *arena, const char *dir, const char *path);
