#include "tools/replay/trace/cells.h"

#include <errno.h>

static bool is_blank(const struct cells *cells, char c)
{
    return (c == ' ' || c == '\t') && c != cells->separator;
}

static bool ends_cell(const struct cells *cells, char c)
{
    return c == cells->separator || c == '\n' || c == '\r' || c == '\0';
}

static void skip_blanks(struct cells *cells)
{
    while (is_blank(cells, *cells->at))
        cells->at++;
}

/* Moves the text of a quoted cell to `out`, and returns its end; or NULL if the quotes do not enclose it. */
static char *unquote(struct cells *cells, char *out)
{
    for (cells->at++; *cells->at != '"' || cells->at[1] == '"'; cells->at += 1 + (*cells->at == '"')) {
        if (!*cells->at)
            return NULL;
        cells->next_line += *cells->at == '\n';
        *out++ = *cells->at;
    }
    cells->at++;
    skip_blanks(cells);
    return ends_cell(cells, *cells->at) ? out : NULL;
}

/* Returns the character that ended the cell, or -EINVAL. */
static int take_cell(struct cells *cells, struct error *err)
{
    skip_blanks(cells);
    char *start = cells->at, *end = *start == '"' ? unquote(cells, start) : NULL;
    if (!end && cells->at != start)
        return error_set(err, -EINVAL, "cell %zu starts with a quote, and does not end with one",
                         cells->written_count + 1);
    while (!ends_cell(cells, *cells->at))
        cells->at++;
    end = end ? end : cells->at;
    while (end > start && is_blank(cells, end[-1]))
        end--;
    while (start < end && is_blank(cells, *start))
        start++;
    char last = *cells->at;
    cells->at += (last != '\0') + (last == '\r' && cells->at[1] == '\n');
    *end = '\0';
    if (cells->written_count == CELLS_MAX)
        return error_set(err, -EINVAL, "it has more than %d cells", CELLS_MAX);
    cells->cell[cells->written_count++] = start;
    cells->count = *start ? cells->written_count : cells->count;
    return last;
}

int cells_next(struct cells *cells, struct error *err)
{
    for (cells->count = 0; cells->count == 0 && *cells->at; cells->next_line++) {
        int last = (uint8_t)cells->separator;
        cells->line = cells->next_line;
        for (cells->written_count = 0; last == (uint8_t)cells->separator;)
            last = take_cell(cells, err);
        if (last < 0)
            return last;
    }
    return cells->count > 0;
}
