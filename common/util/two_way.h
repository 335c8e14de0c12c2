/*
 * Offset and drift of a far clock from probes that travel both ways. No probe arrives before it
 * left, so one that goes out puts a ceiling on the offset, and one that comes back a floor. The
 * ranges cover every straight line between the two, and so hold however unequal the two ways are.
 */
#pragma once

#include "common/util/base.h"

#define TWO_WAY_STRETCHES 64U
#define TWO_WAY_DRIFT_MAX 1000e-6 /* two clocks, each slewed as fast as the kernel allows NTP */

struct two_way_limit {
    double time_ns, offset_ns; /* the near clock, and the far clock less the near one */
    bool set;
};

/* The tightest probe each way in each stretch. All zero but for the span is empty. */
struct two_way {
    double span_ns; /* the first and last stretches hold what lies before 0 and after this */
    struct two_way_limit ceilings[TWO_WAY_STRETCHES], floors[TWO_WAY_STRETCHES];
};

struct two_way_range {
    double value, low, high;
};

struct two_way_fit {
    struct two_way_range drift; /* a ratio; the value is that of the line with the most room */
    double round_trip_ns;       /* that room. Negative: no line fits, and the ranges are widened */
};

/* A probe left at `near_ns` and arrived at `far_ns`; or left at `far_ns`, and came at `near_ns`. */
void two_way_add_out(struct two_way *probes, double near_ns, double far_ns);
void two_way_add_back(struct two_way *probes, double far_ns, double near_ns);

/* False without a probe each way. */
bool two_way_fit(const struct two_way *probes, struct two_way_fit *fit);

/* The offset at that time. Its value takes the two ways to be equally long. */
struct two_way_range two_way_offset(const struct two_way *probes, const struct two_way_fit *fit,
                                    double time_ns);
