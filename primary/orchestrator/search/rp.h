/*
 * The parts of the sender's search. Each aims its trial by guesses, and tries again with what that
 * showed. The first guesses are the values of the NIC measured before, or else a ConnectX's.
 */
#pragma once

#include <glib.h>

#include "primary/orchestrator/search/search.h"

/* Before the first QP and after the last: the NIC's host starts them by a clock of its own. */
#define RP_MARGIN_NS 1e6
#define RP_TURNS_MAX 56U /* of one trial, which leaves room for its crowds */

#define RP_OF_RECOVERY RP_INCREASE_PERIOD, RP_BYTE_RESET, RP_AI_RATE, RP_HAI_RATE, RP_CLAMP_TARGET

struct rp_known {
    uint32_t mtu_bytes, message_bytes;
    double packet_bits, packet_ns; /* on the wire, at the link's rate */
    double lead_ns;                /* enough packets to measure a rate */
    /* The guesses: */
    double min_rate_bps, first_cut, decrease_period_ns, half_life_ns, increase_period_ns;
    double reset_bytes; /* INFINITY if no step came from bytes */
    bool every_cnp_cuts;
};

/* The first returns false if the sender turned out not to run DCQCN. */
bool search_rp_cuts(struct search *search, struct rp_known *known);
void search_rp_recovery(struct search *search, struct rp_known *known);

/* Of a sender that slows down on delay. */
void search_rp_target(struct search *search);

/* In rp_recall.c: */

/* Whether the trial ran, and did not show a sender that ignores CNPs or runs another controller. */
bool rp_may_be_dcqcn(const struct search_result *result);

typedef bool rp_tells(const struct search_result *trial, enum parameter_id id);

/* Whether it bounds the parameter on both sides; whether it measures it or rules it out. */
bool rp_bounds(const struct search_result *trial, enum parameter_id id);
bool rp_answers(const struct search_result *trial, enum parameter_id id);

/* The latest trial that `tells`, with `own` only of this NIC; failing that, an empty one. */
const struct search_result *rp_latest(const struct search *search, rp_tells *tells,
                                      enum parameter_id id, bool own);

/* That of this NIC, or else of any. */
const struct search_result *rp_recall(const struct search *search, rp_tells *tells,
                                      enum parameter_id id);

/* The middle of the parameter's latest interval, or `fallback`. */
double rp_guess(const struct search *search, enum parameter_id id, double fallback);

/* Whether the parameter is wanted, and no step from `since` on has measured it or ruled it out. */
bool rp_lacks(const struct search *search, size_t since, enum parameter_id id);

/* A trial in which fresh QPs take turns on the link, each for one experiment. */
struct rp_turns {
    struct search *search;
    const struct rp_known *known;
    const char *scenario, *purpose;
    size_t first_step;
    unsigned count;
    /* Of the turns that have not been run: */
    struct flow_conf flows[RP_TURNS_MAX];
    struct rule_conf rules[SCENARIO_RULES_MAX];
    size_t flow_count, rule_count;
    double now_ns;
};

/* Adds a QP that fills the link for that long. With `minimal_qps`, each turn is a trial. */
struct flow_conf *rp_turn(struct rp_turns *turns, double busy_ns);

/* Ends the latest QP after it has sent so much, if its time does not end it sooner. */
void rp_turn_limit(struct rp_turns *turns, double bytes);

/* Sends the latest QP so many CNPs, evenly over that length. Times count from its first packet. */
void rp_turn_cnps(struct rp_turns *turns, double from_ns, double length_ns, unsigned count);

/* A train that cuts about so many times. Returns its length. */
double rp_turn_cuts(struct rp_turns *turns, double from_ns, double cuts);

/* Runs the turns that have not been run. The result speaks for all the turns. */
const struct search_result *rp_turns_run(struct rp_turns *turns);
