/* Pieces of text for people. Every text that is made here lies in the arena. */
#pragma once

#include "common/util/arena.h"

/* Those of a host's, a device's or a pipeline's name, which is then safe in a path or a shell. */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define LOGIN_CHARACTERS NAME_CHARACTERS "@:%/" /* for IPv6 and ssh:// */

/* Four digits and a fitting prefix for "ns", "bit/s", "bytes" and "1/s"; whole counts in full. */
const char *quantity(double value, const char *unit);
/* The same with three or more digits. */
const char *quantity_digits(double value, const char *unit, int digits);

/* "first; second", or the one that is neither NULL nor empty. */
const char *text_join(const char *first, const char *separator, const char *second);

/* The clause with a capital and a full stop. */
const char *text_sentence(const char *clause);

/* Moves a text from malloc() into the arena. */
const char *text_take(char *text);

/* "2031-05-04T10:20:00Z" */
const char *utc_now_text(void);

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}
