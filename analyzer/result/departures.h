/*
 * A parameter departs when its whole interval lies outside the tolerance around a reference, or
 * when it is another choice. The reference is what the testbed declares; in a diagnosis, failing
 * that, what does no harm or what the device's peers show.
 */
#pragma once

#include "analyzer/result/result.h"

/* Marks the current trial's entries that depart, with "reference", "basis" and "side". */
void departures_judge_trial(struct result *result, bool diagnosing);

/* Lists them for each key and device; one that two trials show is a finding. */
void departures_find(struct result *result);
