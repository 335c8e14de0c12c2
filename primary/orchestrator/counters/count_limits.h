/* How far above its peers' a count must be, for the NIC to stand out. Pure. */
#pragma once

#include "common/fleet/peers.h"

#define PEERS_MIN 3 /* with fewer NICs, there is no telling what is usual */

struct count_scale {
    bool of_pauses; /* which are part of normal work, unlike errors */
    double floor;   /* less is never news */
    double factor;  /* times the peers' */
    size_t nics;    /* in the whole fleet, each of which is a chance for a false alarm */
};

/* Counts are heavy-tailed among healthy NICs, so no one measure of their scatter will do. */
struct count_limits {
    struct peers gross;      /* finds what no scatter excuses; of errors, in up to three quarters */
    struct peers nearly_all; /* finds the few that are far above all others */
    struct peers ratios;     /* finds up to half, by the logarithms */
    struct peers gap;        /* of pauses; finds a smaller excess, if chance cannot explain it */
    double median;
    double offset; /* is added to a count before its logarithm is taken */
};

/* Overwrites `values`. */
struct count_limits count_limits_of(struct count_scale scale, double *values, size_t count);

bool count_stands_out(const struct count_limits *limits, double value);
bool count_is_beyond_gap(const struct count_limits *limits, double value);
