/* Turns whatever an editor saved into UTF-8, and keeps anything else out of messages and JSON. */
#pragma once

#include "common/util/base.h"
#include "common/util/error.h"

/* UTF-8, UTF-16, UTF-32 or Windows-1252 in; UTF-8 with "\n" line ends out. Free `*text`. */
int encoding_decode(const char *label, const char *bytes, size_t size, char **text,
                    struct error *err);

/* Valid UTF-8 with no control character but tab and newline. */
bool encoding_is_clean(const char *text);

/* Makes it so, with '?'. */
void encoding_clean(char *text);

/* The length of the blank at `text`, Unicode's included; 0 for anything else, and for "\n". */
size_t encoding_space(const char *text);
