/*
 * Outliers among peers. A value is one only if it is worse than the typical by a factor, by a
 * margin, and by far more than healthy peers scatter. The scatter is taken from the better side
 * alone, so that bad peers do not widen it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct peer_rule {
    bool lower_is_worse;
    double bad_share; /* 0.5 makes the median typical, and 0.75 the better quartile */
    double factor;    /* times the typical: above 1, or below it where lower is worse */
    double margin;    /* in the values' unit */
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

/* Sorts them too. Of the two in the middle it is the better; 0 with no values. */
static inline double peers_median(double *values, size_t count, bool lower_is_worse)
{
    return peers_of(values, count, (struct peer_rule){ lower_is_worse, .bad_share = 0.5 }).typical;
}

static inline bool peers_is_outlier(const struct peers *peers, double value)
{
    return peers->count && (peers->lower_is_worse ? value < peers->limit : value > peers->limit);
}
