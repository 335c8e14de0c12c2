/* Judges whether a trial can be trusted. */
#pragma once

#include "analyzer/core/result.h"

struct tally;

/* How many frames, events and records the tester lost, by a trial's counters. */
uint64_t invariant_drops(const json_t *counters);

/* Judges one trial and returns those that broke. */
unsigned invariants_judge_trial(const struct tally *tally, struct result *result);

/* For a trial that a restart, a link or damage made void, of which nothing else is judged. */
unsigned invariants_void_trial(const struct source_trial *trial, struct result *result);

/* Adds what the run object says of the run's end. */
unsigned invariants_judge_run(const json_t *run, size_t trials, struct result *result);
