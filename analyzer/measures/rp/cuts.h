/* What QPs that each got a few CNPs showed, and the parameters that follow from all of them. */
#pragma once

#include "analyzer/measures/rp/cnp_response.h"

#define CUTS_QPS_MAX 256U

/* A QP's second CNP. */
struct later_cut {
    double wait_ns; /* since the first */
    double depth;   /* the share of the rate that it took */
};

/* A QP whose only CNPs were one dense train. */
struct train {
    double length_ns, spacing_ns;
    double kept; /* the lowest rate after it, over the rate before */
};

struct cuts {
    struct running first_kept; /* of each lone first cut, as in a train */
    double first_error;        /* the greatest standard error among them */
    struct later_cut later[CUTS_QPS_MAX];
    struct train trains[CUTS_QPS_MAX];
    size_t later_count, train_count;
    size_t pairs_sent, trains_sent;
    double jitter_ns, packet_ns;
    const char *device;
    /* Counts of QPs: */
    size_t read, cut, unmoved;
    size_t too_slow;                /* kept their rate, which a cut may have stayed above */
    size_t halving, not_halving;    /* by how they stepped back up */
    double odd_step_share;          /* of the way back, in the latest step that did not halve it */
    const struct timeline *longest; /* the lone first cut that was watched for longest */
    double longest_ns;
};

void cuts_report_half_life(const struct cuts *cuts, struct result *result);
void cuts_report_period(const struct cuts *cuts, struct result *result);
