/* The sums from which a straight line through any stretch of a QP's departures follows. */
#pragma once

#include "analyzer/measures/rp/timeline.h"

/* Over all earlier departures, of x: bits, and y: time. */
struct sums {
    long double x, y, xx, xy, yy;
};

struct line_fit {
    double ns_per_bit, spread, residue;
};

/* Adds the departures from `first` up to `end`. */
struct sums sums_plus(struct sums sums, const struct timeline *timeline, size_t first, size_t end,
                      struct sent_packet origin);

/* Through the `count` departures by which the two differ. */
struct line_fit line_between(const struct sums *from, const struct sums *to, size_t count);
