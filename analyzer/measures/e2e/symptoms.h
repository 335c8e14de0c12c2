/* Whether an end-to-end trial shows a symptom, from what `goodput` and `victim` made of it. */
#pragma once

#include "analyzer/core/result.h"

/* Whether QPs failed, or the goodput stayed far under `possible_bps`. */
bool trial_collapsed(const struct trial_result *trial, double possible_bps);
