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

/* Each returns false if the search must return, or if the sender is no DCQCN. */
bool search_rp_fading(struct search *search, struct rp_known *known);
bool search_rp_cut_gap(struct search *search, struct rp_known *known);
bool search_rp_recovery(struct search *search, const struct rp_known *known);

/* A list of groups for one key. */
struct rp_list {
    char text[16384];
    size_t length;
};

void rp_list_add(struct rp_list *list, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A member of an observed fact, or a side of a figure's interval or bound; NAN if there is none. */
double rp_observed(const json_t *result, const char *fact, const char *member);
double rp_side(const json_t *result, const char *key, const char *side);

/* Whether a trial ran, and showed a sender that heeds CNPs as DCQCN does. */
bool rp_may_go_on(const json_t *result);
