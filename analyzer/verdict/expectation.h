/* Judges what a scenario expects. */
#pragma once

#include "analyzer/verdict/coverage.h"

enum expectation_outcome {
    EXPECTATION_OPEN,
    EXPECTATION_MET,
    EXPECTATION_MISSED,
    EXPECTATION_NOT_JUDGED,
};

static inline const char *expectation_outcome_name(enum expectation_outcome outcome)
{
    return (const char *[]){ "open", "met", "missed", "not judged" }[outcome];
}

struct expectation {
    struct expectation *next;
    enum role role;
    const struct trial_result *trial;
    struct measurement seen;
    enum expectation_outcome outcome;
    const char *expected, *observed, *tolerance;
    const char *reason;       /* why it is open or not judged */
    double at_least, at_most; /* infinite where there is no limit */
};

/* Once the current trial's measures have written. */
void expectations_judge_trial(struct result *result);

/* A missed one as a finding; NULL if its key and device have one already. */
struct finding *expectation_report(struct result *result, const struct expectation *expectation);

/* The state in which it leaves its key. */
struct covered expectation_covered(const struct expectation *expectation);

/* Makes a finding of each that was missed, and notes them all in the coverage. */
void expectations_conclude(struct result *result);
