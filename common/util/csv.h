/* CSV as RFC 4180 has it, safe to open in a spreadsheet. */
#pragma once

#include <stdio.h>

/* One cell of text, without a separator. Text that would start a formula gets an apostrophe. */
void csv_text(FILE *out, const char *text);
