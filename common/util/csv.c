#include "common/util/csv.h"

#include <stdbool.h>
#include <string.h>

void csv_text(FILE *out, const char *text)
{
    const char *first = text + strspn(text, " ");
    bool is_formula = *first && strchr("=+-@\t\r\n", *first);
    /* Where the list separator is a semicolon or a tab, those would start a cell too. */
    bool quoted = is_formula || strpbrk(text, "\",;\t\r\n");

    fputs(is_formula ? "\"'" : quoted ? "\"" : "", out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quoted ? "\"" : "", out);
}
