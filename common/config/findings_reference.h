/* The table of parameters.c, for a terminal and as docs/reference/findings.md. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

void findings_print_reference(FILE *out, bool markdown);
