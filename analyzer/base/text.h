/* Numbers as people read them. Every text lies in the arena. */
#pragma once

#include "common/result/json.h"
#include "common/util/member.h"

/* Four digits and a fitting prefix for "ns", "bit/s", "bytes" and "1/s"; whole counts in full. */
const char *quantity(double value, const char *unit);

/* "A to B", "at most B", "at least A" or "". An infinite end is open. */
const char *range_text(double low, double high, const char *unit);

const char *value_text(struct value value, const char *unit);

/* The measurement's interval or bound. */
const char *measurement_range(const struct measurement *measurement);

/* Its value, or failing that its bound. */
const char *measurement_text(const struct measurement *measurement);

/* A setting of that key, in which one value may stand for a word such as "unlimited". */
const char *setting_text(const char *key, struct value setting, const char *unit);

/* "first; second", or the one that is not NULL. */
const char *text_join(const char *first, const char *separator, const char *second);

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* A cell of a table, or a member of an observed fact. */
#define text_json(...) json_string(textf(__VA_ARGS__))
