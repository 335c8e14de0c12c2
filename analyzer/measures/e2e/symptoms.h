/* Whether an end-to-end trial shows a symptom, from what `goodput` and `victim` made of it. */
#pragma once

#include "analyzer/core/result.h"

/* Whether QPs failed, or the goodput stayed so far under `possible_bps` as to be collapse or slow.
 */
bool trial_falls_short(const struct trial_result *trial, enum symptom_id symptom,
                       double possible_bps);
