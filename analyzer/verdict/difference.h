/* Whether two measurements of one key differ. */
#pragma once

#include "analyzer/core/result.h"

#define DIFFERENCE_FLOOR 0.03 /* of the larger figure */

enum difference {
    DIFFERENCE_UNKNOWN, /* one has neither a value nor a bound */
    DIFFERENCE_NONE,
    DIFFERENCE_REAL,
};

/* The entries are as in "measured" or "undetermined", or NULL. */
enum difference difference_between(const char *key, const json_t *before, const json_t *after);

/* What two runs are called in a finding, and the role to blame for a key that names none. */
struct sides {
    const char *before, *after;
    const char *role;
    const char *place; /* the test or point, or "" */
};

/* The finding for a real difference. */
struct finding difference_finding(const char *key, const json_t *before, const json_t *after,
                                  struct sides sides);
