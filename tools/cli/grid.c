#include "tools/cli/grid.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "tools/cli/text.h"

void grid_init(struct grid *grid, const char *headings)
{
    *grid = (struct grid){0};
    do {
        assert(grid->column_count < GRID_COLUMNS_MAX);
        bool is_right = *headings == '>';
        int len = (int)strcspn(headings, "|");
        grid->is_right[grid->column_count++] = is_right;
        grid_printf(grid, "%.*s", len - is_right, headings + is_right);
        headings += len;
    } while (*headings++);
}

void grid_fini(struct grid *grid)
{
    buf_fini(&grid->cells);
}

void grid_text(struct grid *grid, const char *text)
{
    size_t start = grid->cells.len, column = grid->cell_count++ % grid->column_count;
    buf_extend(&grid->cells, sizeof(size_t));
    size_t width = text_escape(&grid->cells, text && *text ? text : "-");
    buf_append(&grid->cells, "", 1);
    if (!grid->cells.failed)
        memcpy(grid->cells.data + start, &width, sizeof(width));
    grid->widths[column] = MAX(grid->widths[column], width);
}

void grid_printf(struct grid *grid, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int len = vasprintf(&text, format, arguments);
    va_end(arguments);
    grid->cells.failed |= len < 0;
    if (len >= 0) {
        grid_text(grid, text);
        free(text);
    }
}

int grid_print(const struct grid *grid, FILE *out, struct error *err)
{
    if (grid->cells.failed)
        return error_sys(err, -ENOMEM, "format the table");
    const char *cell = (const char *)grid->cells.data;
    for (size_t i = 0; i < grid->cell_count; i++) {
        size_t width, column = i % grid->column_count;
        memcpy(&width, cell, sizeof(width));
        const char *text = cell + sizeof(width);
        int padding = (int)(grid->widths[column] - width);
        bool is_right = grid->is_right[column], is_last = column + 1 == grid->column_count;
        fprintf(out, "%*s%s%*s%s", is_right ? padding : 0, "", text, is_right || is_last ? 0 : padding, "",
                is_last ? "\n" : "  ");
        cell = text + strlen(text) + 1;
    }
    return 0;
}
