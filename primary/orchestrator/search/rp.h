/* The parts of the sender's search. Times are first guesses, which each part widens as it must. */
#pragma once

#include "primary/orchestrator/search/search.h"

#define RP_MESSAGE_BYTES 65536.0 /* of the scenarios */

/* What the trials so far showed. NAN: not known. */
struct rp_known {
    double packet_ns;
    double lead_ns;     /* enough packets to measure a rate */
    uint32_t depth;     /* enough messages under way that the round trip holds no QP back */
    uint32_t addresses; /* over which QPs must spread to get a limiter each */
    double min_rate_bps, first_cut, decrease_period_ns, half_life_ns;
};

/* The first two return whether they learnt enough for the next to be aimed. */
bool search_rp_fading(struct search *search, struct rp_known *known);
bool search_rp_cut_gap(struct search *search, struct rp_known *known);
void search_rp_recovery(struct search *search, const struct rp_known *known);

/* Whether the trial ran, and did not show a sender that ignores CNPs or runs another controller. */
bool rp_may_be_dcqcn(const struct search_result *result);

/* A rule that sends those flows a CNP every `period_ns`. */
struct rule_conf rp_cnp_train(const char *flows, double period_ns, double from_ns, double until_ns);
