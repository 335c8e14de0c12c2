/*
 * Fits the steps by which a rate returns to its target. Each halves the distance; one kind comes at
 * a fixed period, the other with a fixed number of bits. Late steps are too small to see one by
 * one, but still shift every later packet, so the fit is to times and not to rates.
 */
#pragma once

#include "analyzer/measures/rp/recovery.h"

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
