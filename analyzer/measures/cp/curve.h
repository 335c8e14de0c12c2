/* Fits RED's marking curve by maximum likelihood: 0 up to kmin, a line to pmax at kmax, then 1. */
#pragma once

#include <stdbool.h>

#include "analyzer/stats/running.h"

#define CURVE_BINS 2048U

struct curve_bin {
    double packets, marks;
    double sum_bytes, least_bytes, most_bytes;
    double mean_bytes; /* set by curve_fit() */
};

/* Packets by the depth that they met, in bins that are finer than a frame or than 1%. */
struct curve_samples {
    double frame_bytes;
    double blur_bytes; /* how far a depth may be off */
    size_t latest;     /* the bin of the last packet */
    struct curve_bin bins[CURVE_BINS];
};

struct curve {
    double packets, marks;
    double deepest_bytes;
    bool saturates; /* above some depth every packet is marked; otherwise only `pmax.low` */
    bool ramps;     /* marks below that depth show a line; otherwise no kmin, slope or pmax */
    bool steps;     /* marks start only at that depth, so kmin is kmax and there is no pmax */
    struct estimate kmin_bytes, kmax_bytes, pmax; /* with profile-likelihood intervals */
    double slope;                                 /* a byte */
};

void curve_add(struct curve_samples *samples, double depth_bytes, bool marked);

/* The samples are spent: their bins move to the front, in order. Returns how many there are. */
size_t curve_fit(struct curve_samples *samples, struct curve *curve);

/* The chance of a mark at that depth. */
double curve_chance(const struct curve *curve, double depth_bytes);
