/*
 * Rewrites a file's text so that libconfig reads it as the user meant it. libconfig alone takes no
 * dotted key or unquoted unit, wraps big integers, ignores a comment that is never closed, and
 * answers most mistakes with a bare "syntax error".
 */
#pragma once

#include "common/util/error.h"

#define NORMALISED_DOT "*" /* stands for '.' in a key */

/* The remedy for text in another encoding. It takes the likeliest encoding and the file's name. */
#define ICONV_ADVICE                                                                               \
    "save the file as UTF-8, or convert it from its encoding, as in `iconv -f %s -t UTF-8 %s > "   \
    "NEW.cfg`"

/*
 * In the result every scalar is a string, every list is in round brackets, comments are gone, and
 * each key and value is on the line that it was on. Free it. On failure it is NULL, and `*line` is
 * the line that the error is about. `file` is for messages.
 */
char *normalise(const char *text, const char *file, unsigned *line, struct error *err);
