/*
 * From what the trials showed to the run's figures, findings, verdict and exit status. All of this
 * folder is a function of the result alone, but for run_facts.c, which reads the files.
 */
#pragma once

#include "analyzer/verdict/run_facts.h"

/* Once the measures have written the current trial. */
void verdict_judge_trial(struct result *result);

/* Before the measures finish. */
void verdict_merge_trials(struct result *result);

/* What the run's command adds: confirmed departures, coverage, a suite's tests, a sweep's points.
 */
void verdict_judge_run(struct result *result);

/* The sentence and the exit status. `broken` has the invariants that broke anywhere in the run. */
void verdict_conclude(struct result *result, unsigned broken);
