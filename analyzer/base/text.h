/* Numbers and sentences as people read them. */
#pragma once

#include <jansson.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/util/member.h"

/* Returned by value, so that `quantity(4000, "ns").text` can be an argument of printf. */
struct phrase {
    char text[160];
};

/* Four digits and a fitting prefix for "ns", "bit/s", "bytes" and "1/s"; whole counts in full. */
struct phrase quantity(double value, const char *unit);

/* A JSON string, in which bytes that are not UTF-8 have become '?'. */
json_t *text_json(const char *format, ...) __attribute__((format(printf, 1, 2)));
json_t *text_vjson(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* An integer where the value is whole; null where it is not finite. */
json_t *number_json(double value);

/* The "value" of a figure, choice or flag, with its unit. */
struct phrase value_phrase(const json_t *entry);

/* "A to B", "at most B", "at least A" or "", from the "low" and "high" of an entry. */
struct phrase range_phrase(const json_t *entry);
