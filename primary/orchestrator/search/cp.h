/* What the parts of the switch's search share. */
#pragma once

#include "primary/orchestrator/search/cp_load.h"

#define CP_SWEEP_SCENARIO "cp/marking-curve"
#define CP_TRIAL_NS_MAX 15e9

struct cp_known {
    struct cp_egress egress;
    double drain_error; /* as a share of the rate */
    unsigned senders;   /* of the tester's ports, so many may be used */
    bool overflowed, paused;
    double clean_bytes;          /* the deepest queue so far that met neither */
    double full_bytes;           /* the depth of the one that did */
    double all_marked_bytes;     /* or NAN */
    double shortfall_bytes;      /* of a depth, as when a shaper lets a burst through */
    double top_bytes;            /* how deep a sweep must go to cover the marking curve, and may */
    double slack_bytes;          /* by how much a shallow sweep misses its depth */
    struct observed_queue queue; /* as the latest trial saw it */
    struct observed_paths paths; /* as the survey of source ports saw them */
    bool several_paths;
};

/* In cp_sweep.c: */

/* The packets that fit a trial of at most `most_ns`, with room to fill and to drain. */
double cp_affordable_in(const struct search *search, const struct cp_known *known, double most_ns);

static inline double cp_affordable(const struct search *search, const struct cp_known *known)
{
    return cp_affordable_in(search, known, CP_TRIAL_NS_MAX);
}

/* Takes in the queue that a trial saw, and keeps the surest rate so far. */
void cp_learn(struct cp_known *known, const struct search_result *result);

/* Runs a sweep, and learns from it. */
const struct search_result *cp_sweep_once(struct search *search, struct cp_known *known,
                                          struct cp_sweep sweep, const char *measure,
                                          const char *purpose);

/* Likewise, but one that a pause spoils is run once more, less deep. */
const struct search_result *cp_run_sweep(struct search *search, struct cp_known *known,
                                         struct cp_sweep sweep, const char *measure,
                                         const char *purpose);

static inline bool cp_was_paused(const struct search_result *result)
{
    return result->ran && !(result->held & INVARIANT_NO_PAUSE);
}

/* The longest pause that a trial may aim at. */
static inline double cp_pause_budget_ns(const struct search *search)
{
    return search->testbed.limits.pause_ns ? 0.8 * (double)search->testbed.limits.pause_ns
                                           : INFINITY;
}

static inline bool cp_wants_curve(const struct search *search)
{
    return search_wants(search, CP_KMIN, CP_KMAX, CP_PMAX, CP_MARK_POINT);
}

/* In cp_curve.c. */
void cp_measure_curve(struct search *search, struct cp_known *known);

/* In cp_paths.c, in the order in which they run. The second finds who shares the queue. */
void cp_survey_paths(struct search *search, struct cp_known *known);
void cp_measure_scheduler(struct search *search, struct cp_known *known);
void cp_measure_other_paths(struct search *search, struct cp_known *known);

/* In cp_pfc.c, likewise. The first sets `ingress_bytes`, and `full_bytes` to just above XOFF. */
void cp_find_xoff(struct search *search, struct cp_known *known);
bool cp_push_to_pause(struct search *search, const struct cp_known *known); /* false: no marks */
void cp_measure_headroom(struct search *search, const struct cp_known *known);
