#include "analyzer/core/reference.h"

#define NO_DEPTH_BYTES 16384 /* a few packets */

/* Whether 0 stands for "unlimited" or "off". */
static bool is_limit(const struct measurement *m)
{
    return text_is(m->unit, "1/s") || text_is(m->key, parameter_key(RP_BYTE_RESET));
}

/* The most that still counts as 0. */
static double zero_limit(const struct measurement *m)
{
    if (text_is(m->unit, "ns"))
        return REFERENCE_NO_DELAY_NS;
    return text_is(m->unit, "bytes") ? NO_DEPTH_BYTES : 0;
}

int reference_side(const struct measurement *m, struct value reference, double tolerance)
{
    double centre = reference.number;

    if (reference.kind != VALUE_NUMBER)
        return m->value.kind && !value_equals(m->value, reference);
    if (centre != 0)
        return (m->low > centre * (1 + tolerance)) - (m->high < centre * (1 - tolerance));
    if (is_limit(m))
        return m->value.kind ? -1 : 0;
    return m->low > zero_limit(m);
}

bool reference_within(const struct measurement *m, struct value reference, double tolerance)
{
    double centre = reference.number;
    /* An increase of 0 is never a figure, since a rate is one only within a share of itself. */
    bool resolved = m->value.kind || (text_is(m->unit, "bit/s") && isfinite(m->high));

    if (reference.kind != VALUE_NUMBER)
        return value_equals(m->value, reference);
    if (centre != 0)
        return m->low >= centre * (1 - tolerance) && m->high <= centre * (1 + tolerance);
    if (is_limit(m))
        return m->at_highest_load && isfinite(m->low) && !m->value.kind;
    return m->high <= zero_limit(m) || (resolved && m->low <= 0);
}
