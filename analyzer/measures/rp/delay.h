/* How a QP that gets no CNP fares while the tester holds its packets ever longer. */
#pragma once

#include "analyzer/measures/rp/timeline.h"

enum delay_response {
    DELAY_UNCLEAR,
    DELAY_IGNORED, /* it keeps its rate */
    DELAY_WINDOW,  /* it slows only as a fixed window makes it */
    DELAY_SLOWS,   /* it slows, but keeps more and more under way */
    DELAY_YIELDS,  /* it keeps less under way */
};

struct delay_trend {
    const struct timeline *timeline;
    enum delay_response response;
    double early_bps, late_bps; /* before any delay, and at the end */
    double delay_ns;            /* at the end */
};

/* Of the trial's QP that tells most. */
struct delay_trend delay_trend(const struct timelines *timelines);

/* What the rules hold the QP's packets for, at a time. */
double delay_at(const struct timeline *timeline, const struct plan *plan, double time_ns);

/* When that next changes, or INFINITY. */
double delay_next_change_ns(const struct timeline *timeline, const struct plan *plan,
                            double time_ns);

/* Reports rp.target_rtt and rp.delay_response, if another QP has timed the round trip. */
void delay_report_target(const struct delay_trend *trend, const struct timelines *timelines,
                         struct result *result);
