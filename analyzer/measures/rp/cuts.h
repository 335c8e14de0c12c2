/* What QPs that each got a few CNPs showed, and the parameters that follow from all of them. */
#pragma once

#include "analyzer/measures/rp/cnp_response.h"
#include "analyzer/measures/rp/steps.h"

#define CUTS_QPS_MAX 256U

/* A QP's last CNP, well after one or a few others. */
struct later_cut {
    double wait_ns; /* since the first */
    double depth;   /* the share of the rate that it took */
    double error;   /* the standard error of that */
};

/* A QP whose only CNPs were one dense train. */
struct train {
    double length_ns, spacing_ns;
    double kept; /* the lowest rate after it, over the link's */
    size_t cnps;
    double reaction_ns; /* from its first CNP until a cut showed */
};

struct cuts {
    struct running first_kept; /* of each lone first cut, as in a train */
    struct running link_kept;  /* the same over the link's rate, where a limiter starts */
    double first_error;        /* the greatest standard error among them */
    struct later_cut later[CUTS_QPS_MAX];
    struct train trains[CUTS_QPS_MAX];
    size_t later_count, train_count;
    size_t pairs_sent, trains_sent;
    double jitters_ns[CUTS_QPS_MAX]; /* of each QP that was cut */
    double packet_ns;
    struct step_tally steps;
    enum target_fate target; /* as the latest train showed it */
    const char *device;
    /* Counts of QPs: */
    size_t read, cut, unmoved;
    size_t too_slow;                /* kept their rate, which a cut may have stayed above */
    const struct timeline *longest; /* the lone first cut that was watched for longest */
    double longest_ns;
    struct plateaus longest_plateaus;
};

/* What the later cuts showed. NAN: they did not. */
struct fading {
    double half_life_ns;        /* perhaps only roughly */
    struct estimate first_kept; /* by a cut that has not faded at all */
};

struct fading cuts_report_half_life(const struct cuts *cuts, struct result *result);
void cuts_report_period(const struct cuts *cuts, struct fading fading, struct result *result);
