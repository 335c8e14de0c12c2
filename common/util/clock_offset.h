/*
 * Offset and drift of a far clock from probes that travel both ways. No probe arrives before it
 * left, so one that goes out puts a ceiling on the offset, and one that comes back a floor. The
 * ranges cover every straight line between the two, and so hold however unequal the two ways are.
 */
#pragma once

#include "common/util/base.h"

#define CLOCK_OFFSET_STRETCHES 64U
/* Of two clocks, each slewed as fast as the kernel allows NTP. */
#define CLOCK_OFFSET_DRIFT_MAX 1000e-6

struct clock_offset_limit {
    double time_ns, offset_ns; /* the near clock, and the far clock less the near one */
    bool set;
};

/* The tightest probe each way in each stretch. All zero but for the span is empty. */
struct clock_offset {
    double span_ns; /* the first and last stretches hold what lies before 0 and after this */
    struct clock_offset_limit ceilings[CLOCK_OFFSET_STRETCHES], floors[CLOCK_OFFSET_STRETCHES];
};

struct clock_offset_range {
    double value, low, high;
};

struct clock_offset_fit {
    struct clock_offset_range drift; /* a ratio; the value is that of the line with the most room */
    double round_trip_ns; /* that room. Negative: no line fits, and the ranges are widened */
};

/* A probe left at `near_ns` and arrived at `far_ns`; or left at `far_ns`, and came at `near_ns`. */
void clock_offset_add_out(struct clock_offset *probes, double near_ns, double far_ns);
void clock_offset_add_back(struct clock_offset *probes, double far_ns, double near_ns);

/* False without a probe each way. */
bool clock_offset_fit(const struct clock_offset *probes, struct clock_offset_fit *fit);

/* The offset at that time. Its value takes the two ways to be equally long. */
struct clock_offset_range clock_offset_offset(const struct clock_offset *probes,
                                              const struct clock_offset_fit *fit, double time_ns);
