/* How a sender regains its rate once CNPs stop. */
#pragma once

#include "analyzer/measures/rp/cnp_response.h"

/* What times the steps. A value may be rough, and is NAN where it did not show. */
struct step_clocks {
    struct estimate period_ns;
    struct estimate reset_bits; /* INFINITY: no step came from bytes, up to `low` */
};

/*
 * Reads the steps from the QP's first train of CNPs, which ends with `cnp`, back up to its earlier
 * rate. Reports rp.increase_period and rp.byte_reset.
 */
void staircase_report(const struct timeline *timeline, size_t cnp, struct step_clocks *clocks,
                      struct result *result);

/* Reads the climb after the QP's last CNP, and reports rp.ai_rate and rp.hai_rate. */
void ramp_report(const struct timeline *timeline, const struct step_clocks *clocks,
                 struct result *result);

#define STAIRCASE_BLOCKS_MAX 768U

/* The mean of some consecutive departures. Bits count from the last cut. */
struct stair_block {
    double time_ns, bits, weight;
};

struct staircase {
    struct estimate cut_ns, first_step_ns; /* the last cut, and the step that follows it */
    double first_step_bits;
    double top_bps, bottom_bps; /* before the cuts, and after them */
    struct stair_block blocks[STAIRCASE_BLOCKS_MAX];
    size_t count;
};

struct staircase_fit {
    double first_step_ns, period_ns, reset_bits; /* the last may be INFINITY */
    double period_error_ns, reset_error_bits;
    double target_bps, distance_bps; /* the distance after the first step */
    double cost;                     /* the weighted sum of squares */
};

/* Fits with and without steps by bits, and keeps the former only if the data demand them. */
struct staircase_fit staircase_fit(const struct staircase *stairs);

/* Adds the fitted rate, up to the last block. */
void staircase_draw_fit(const struct staircase *stairs, const struct staircase_fit *fit,
                        json_t *points, double zero_ns);
