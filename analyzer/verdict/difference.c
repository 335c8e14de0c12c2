#include "analyzer/verdict/difference.h"

#define SHARE_FLOOR 0.01   /* near 0, no part of a share is a floor */
#define COUNT_DEVIATIONS 3 /* chance alone moves a count by about its square root */

/* Whether all of `lower` lies below all of `upper`, by more than the floor. */
static bool lies_below(const struct measurement *lower, const struct measurement *upper)
{
    double larger = fmax(fabs(upper->low), fabs(lower->high)), least = DIFFERENCE_FLOOR * larger;

    if (!*upper->unit && !parameter_find(upper->key))
        least = fmax(least, measurement_is_count(lower) && measurement_is_count(upper) && larger > 1
                                ? COUNT_DEVIATIONS * sqrt(larger)
                                : SHARE_FLOOR);
    return upper->low - lower->high > least;
}

enum difference difference_between(const struct measurement *before,
                                   const struct measurement *after)
{
    if (before && after && measurement_has_bound(before) && measurement_has_bound(after))
        return lies_below(before, after) || lies_below(after, before) ? DIFFERENCE_REAL
                                                                      : DIFFERENCE_NONE;
    if (!before || !after || !before->value.kind || !after->value.kind)
        return DIFFERENCE_UNKNOWN;
    return value_equals(before->value, after->value) ? DIFFERENCE_NONE : DIFFERENCE_REAL;
}

static const char *fully(const struct measurement *m)
{
    return m->low < m->high && measurement_has_bound(m) ? measurement_range(m)
                                                        : measurement_text(m);
}

struct finding difference_finding(const struct measurement *before, const struct measurement *after,
                                  struct sides sides)
{
    return (struct finding){
        .role = role_of(after->key, sides.role),
        .device = after->device,
        .key = after->key,
        .summary = textf("changed %s from %s to %s", after->key, measurement_text(before),
                         measurement_text(after)),
        .evidence = textf("%s%s%s %s, and %s %s.", sides.place, *sides.place ? ": " : "",
                          sides.before, fully(before), sides.after, fully(after)),
        .remedy =
            "Look at what changed between the runs: firmware, driver or a setting. If the new "
            "behaviour is not intended, restore it and run again.",
    };
}
