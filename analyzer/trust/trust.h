/* Judges whether trials can be trusted, and whether a measure may read one. */
#pragma once

#include "analyzer/core/measure.h"
#include "analyzer/trust/totals.h"

/* Whether a stage's end or a link's fault spoilt the trial, so that no record is worth reading. */
static inline bool trial_is_void(const struct source_trial *trial)
{
    return trial->reports.ended_stages || trial->reports.link_fault;
}

/* These three write rows of "invariants", and return those that broke. */
unsigned trust_judge_trial(const struct trial_totals *totals, struct result *result);
unsigned trust_judge_void(const struct source_trial *trial, struct result *result); /* or damaged */
unsigned trust_judge_run(const struct source *source, struct result *result);

/* A clause on the first sign of flow control on the trial's own priorities, or NULL. */
const char *sign_of_pauses(const struct trial_totals *totals);

/* How many frames, events and records the tester itself lost. */
uint64_t tester_drops(const struct source_trial *trial);

/* Why a measure cannot read a trial. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_NO_EVIDENCE,
    OBSTACLE_ONLY_BINS,
    OBSTACLE_PATH_CHANGED,
    OBSTACLE_PERFTEST,
};

enum obstacle obstacle_to(const struct measure *measure, const struct source_trial *trial);

/* Tells the user, for a measure that the scenario named. */
void obstacle_report(enum obstacle obstacle, const struct measure *measure, struct result *result);

/* The arrays of result.json's "ports". */
struct port_rows {
    json_t *changes, *counters, *periods;
};

/* Adds that section, unless the result has it. */
struct port_rows *port_rows(struct result *result);

/* What the hosts reported of all trials, void ones included. All zero is empty. */
struct hosts_summary {
    struct stage_report *stages; /* sums and maxima, over the trials that were judged */
    json_t *bond_members;
};

void hosts_add_trial(struct hosts_summary *summary, const struct source_trial *trial,
                     struct result *result);
void hosts_add_stages(struct hosts_summary *summary, const struct source_trial *trial,
                      struct result *result);
