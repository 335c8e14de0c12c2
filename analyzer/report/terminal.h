/* What the parts of the terminal's summary share. */
#pragma once

#include "analyzer/report/report.h"

/* Prints a line in which no text from a file can move the cursor or begin another line. */
void terminal_line(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Of a suite, a sweep or a comparison, in place of the figures. False for any other result. */
bool terminal_print_tables(const json_t *root, FILE *out);

/* The changes of links and peers, and what each port carried between them. */
void terminal_print_ports(const json_t *root, FILE *out);

/* The layers of workers' requests, in a run of one trial. */
void terminal_print_layers(const json_t *root, FILE *out);
