/*
 * Outliers among peers. A value is one only if it is worse than the typical by a factor, by a
 * margin, and by far more than healthy peers scatter. The scatter is taken from the better side
 * alone, so that ill peers do not widen it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct peer_rule {
    bool lower_is_worse;
    double
        ill_share; /* so many may be ill: 0.5 makes the median typical, 0.75 the better quartile */
    double factor; /* times the typical: above 1, or below it where lower is worse */
    double margin; /* in the values' unit */
};

struct peers {
    size_t count;
    double typical; /* one of the values */
    double spread;  /* about one standard deviation of the healthy */
    double limit;   /* beyond it, a value is an outlier */
    bool lower_is_worse;
};

/* Sorts `values`, none of which may be NaN. With no values, nothing is an outlier. */
struct peers peers_of(double *values, size_t count, struct peer_rule rule);

static inline bool peers_is_outlier(const struct peers *peers, double value)
{
    return peers->count && (peers->lower_is_worse ? value < peers->limit : value > peers->limit);
}
