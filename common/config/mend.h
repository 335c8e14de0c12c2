/*
 * libconfig misreads some text silently and answers the rest with a bare "syntax error", so text
 * passes through here first. Every scalar comes out as a string, which libconfig cannot wrap or
 * mistype; every list in round brackets; every line on the line that it was on.
 */
#pragma once

#include "common/util/error.h"

#define MEND_NESTING_MAX 16
#define MEND_DOT '*' /* stands for '.' in a key, where libconfig allows none */

/* Takes UTF-8. Free `*mended`. On failure `*line` is the line that the error is about. */
int mend_text(const char *text, char **mended, unsigned *line, struct error *err);
