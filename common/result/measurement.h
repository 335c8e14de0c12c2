/* What a trial or a run showed of one key: an entry of "measured" or of "undetermined". */
#pragma once

#include <math.h>

#include "common/config/parameters.h"
#include "common/util/list.h"

/* What a measurement was held against. */
enum basis {
    BASIS_NONE,
    BASIS_DECLARED,
    BASIS_HARM,
    BASIS_PEERS,
    BASIS_TWIN,
};

struct measurement {
    struct measurement *next;
    const char *key;
    const char *unit;          /* "ns", "bit/s", "bytes", "1/s", or "" */
    const char *help, *device; /* either may be NULL */
    struct value value;        /* VALUE_NONE: it is undetermined, for the reason given */
    double low, high;          /* its 95% interval or its bound; infinite on an open side */
    const char *reason;
    unsigned withheld_by; /* the invariant that is that reason, or 0 */
    bool at_highest_load; /* the bound of a limit that did not show */
    bool inapplicable;    /* it cannot act here, for that reason */
    struct value declared, configured;
    /* Set by the verdict: */
    enum basis basis;
    struct value reference;
    int side;        /* 1 or -1 if it departs upwards or downwards from the reference */
    bool within;     /* it excludes a departure */
    json_t *details; /* further members for result.json, or NULL */
};

/* Measured, bounded or explained; NULL if the list lacks the key. */
static inline struct measurement *measurement_find(struct measurement *list, const char *key)
{
    return FIND(item, list, !strcmp(item->key, key));
}

/* NULL unless the key has a value. */
static inline struct measurement *measurement_known(struct measurement *list, const char *key)
{
    return FIND(item, list, item->value.kind && !strcmp(item->key, key));
}

static inline bool measurement_has_bound(const struct measurement *measurement)
{
    return isfinite(measurement->low) || isfinite(measurement->high);
}

/* It has no value, but its bounds lie within a factor of two. */
static inline bool measurement_is_bracketed(const struct measurement *m)
{
    return !m->value.kind && !m->inapplicable && m->low > 0 && m->high <= 2 * m->low;
}

/* `other` may be NULL. Of two lower bounds, the higher is the narrower. */
static inline bool measurement_is_narrower(const struct measurement *own,
                                           const struct measurement *other)
{
    if (other && isinf(own->high) && isinf(other->high))
        return own->low > other->low;
    return !other || own->high - own->low < other->high - other->low;
}
