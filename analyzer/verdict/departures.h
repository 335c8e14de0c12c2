/*
 * A parameter departs when its whole interval lies outside the tolerance around a reference, or
 * when it is another choice. The reference is what the testbed declares; in a diagnosis, failing
 * that, what does no harm or what the device's peers show.
 */
#pragma once

#include "analyzer/core/result.h"

/* No share of 0 is a band: a delay that should be none may be as long as a few packets take. */
#define DEPARTURE_NO_DELAY_NS 2000

/* 1 or -1 if the entry departs upwards or downwards from the reference, else 0. */
int departures_side(const json_t *entry, const json_t *reference, double tolerance);

/* Whether the entry excludes a departure. An interval across the tolerance's edge does not. */
bool departures_within(const json_t *entry, const json_t *reference, double tolerance);

/* The timeout of the trial's QPs, if they agree on one; else NULL. */
json_t *departures_qp_timeout(const struct source_trial *trial);

/* Marks each entry that has a reference with "within", or else "reference", "basis" and "side". */
void departures_judge_trial(struct result *result, bool diagnosing);

/* Holds a declared key against what is harmless too, in all trials. */
void departures_question_declared(struct result *result, const char *key);

/* Lists them for each key and device; one that two trials show is a finding. */
void departures_find(struct result *result);
