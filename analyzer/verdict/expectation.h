/* Judges what a scenario expects. */
#pragma once

#include "analyzer/verdict/coverage.h"

/*
 * Once the trial's measures have written: adds a row for each to the trial's "expectations" and
 * the run's. Its "outcome" is "met", "missed", "open" or "not judged".
 */
void expectations_judge_trial(struct result *result);

/* A missed row as a finding. */
void expectation_report(struct result *result, const json_t *row);

/* Makes a finding of each that was missed, and leaves the verdict open if one is. */
void expectations_conclude(struct result *result);

/* The first of `rows` with this outcome, or NULL. */
const json_t *expectation_find(const json_t *rows, const char *outcome);

/* The state in which a row leaves its key. It borrows the row's texts. */
struct covered expectation_covered(const json_t *row);
