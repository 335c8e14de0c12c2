#include "common/util/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_format(struct error *err, const char *format, ...)
{
    struct error next; /* the arguments may point into *err */
    va_list args;

    va_start(args, format);
    vsnprintf(next.text, sizeof(next.text), format, args);
    va_end(args);
    *err = next;
}

void error_prefix(struct error *err, const char *format, ...)
{
    struct error context;
    va_list args;

    va_start(args, format);
    vsnprintf(context.text, sizeof(context.text), format, args);
    va_end(args);
    error_format(err, "%s: %s", context.text, err->text);
}
