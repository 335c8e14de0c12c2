/* Keeps control characters, and bytes that are not UTF-8, out of messages and JSON. */
#pragma once

#include "common/util/base.h"
#include "common/util/error.h"

/* Whether it is valid UTF-8 with no control character but tab and newline. */
bool encoding_is_clean(const char *text);

/* Makes it so in place, with a '?' for each offending byte. */
void encoding_clean(char *text);

/* The length of the blank at `text`, Unicode's included; 0 for anything else, and for "\n". */
size_t encoding_space(const char *text);
