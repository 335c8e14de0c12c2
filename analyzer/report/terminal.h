/* What the parts of the terminal's summary share. */
#pragma once

#include "analyzer/report/report.h"

/* Prints a line in which no text from a file can move the cursor or begin another line. */
void terminal_line(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

struct terminal_row {
    struct terminal_row *next;
    struct text_list *cells;
};

/* Adds a row with these cells, up to a NULL, and returns its list of cells for more. */
struct text_list **terminal_row(struct terminal_row **rows, ...) __attribute__((sentinel));
void terminal_table(FILE *out, struct terminal_row *rows);

/* Parts of `sections` and `observed` that the terminal shows. */
void terminal_print_layers(const struct result *result, FILE *out);
bool terminal_print_application(const struct result *result, FILE *out); /* false without one */
void terminal_print_traffic(const struct result *result, FILE *out);
void terminal_print_changes(const json_t *changes, const json_t *nics, FILE *out);

/* Of a scan or a triage, in place of the figures. False for any other result. */
bool terminal_print_fleet(const struct result *result, FILE *out);

/* Of a suite, a sweep or a comparison, in place of the figures. False for any other result. */
bool terminal_print_tables(const struct result *result, FILE *out);
