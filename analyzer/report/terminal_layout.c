/* Lines and aligned columns for a terminal. */
#include <glib.h>

#include "analyzer/report/terminal.h"

#define COLUMNS_MAX 16U
#define WIDTH_MAX 48U

void terminal_line(FILE *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strchomp(g_strdup(vtextf(format, arguments)));

    va_end(arguments);
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        if (g_unichar_iscntrl(g_utf8_get_char(at)))
            fputc(' ', out);
        else
            fwrite(at, 1, (size_t)(g_utf8_next_char(at) - at), out);
    }
    fputc('\n', out);
}

struct text_list **terminal_row(struct terminal_row **rows, ...)
{
    struct terminal_row *row = APPEND(*rows, (struct terminal_row){ 0 });
    va_list cells;

    va_start(cells, rows);
    for (const char *cell; (cell = va_arg(cells, const char *));)
        text_list_add(&row->cells, cell);
    va_end(cells);
    return &row->cells;
}

void terminal_table(FILE *out, struct terminal_row *rows)
{
    size_t widths[COLUMNS_MAX] = { 0 }, column;

    EACH (row, rows) {
        column = 0;
        for (struct text_list *cell = row->cells; cell && column < COLUMNS_MAX;
             cell = cell->next, column++)
            widths[column] = min_u64(max_u64(widths[column], strlen(cell->text)), WIDTH_MAX);
    }
    EACH (row, rows) {
        const char *line = "";

        column = 0;
        EACH (cell, row->cells)
            line = textf("%s  %-*s", line, column < COLUMNS_MAX ? (int)widths[column++] : 0,
                         cell->text);
        terminal_line(out, "%s", line);
    }
}
