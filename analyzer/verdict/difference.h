/* Whether two measurements of one key differ. */
#pragma once

#include "analyzer/core/result.h"

#define DIFFERENCE_FLOOR 0.03 /* of the larger figure */

enum difference {
    DIFFERENCE_UNKNOWN, /* one is NULL, or has neither a value nor a bound */
    DIFFERENCE_NONE,
    DIFFERENCE_REAL,
};

/* Whether it is a whole number with no interval. */
static inline bool measurement_is_count(const struct measurement *m)
{
    return m->value.kind == VALUE_NUMBER && m->value.number == floor(m->value.number) &&
           m->low == m->high;
}

enum difference difference_between(const struct measurement *before,
                                   const struct measurement *after);

/* What two runs are called in a finding, and the role to blame for a key that names none. */
struct sides {
    const char *before, *after;
    enum role role;
    const char *place; /* the test or point, or "" */
};

/* The finding for a real difference. */
struct finding difference_finding(const struct measurement *before, const struct measurement *after,
                                  struct sides sides);
