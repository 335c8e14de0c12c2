/* Whether an end-to-end trial shows a symptom, from what `goodput` and `victim` made of it. */
#pragma once

#include "analyzer/core/result.h"

/* Whether QPs failed, or the goodput was low enough against `possible_bps` to be a symptom. */
bool trial_falls_short(const struct trial_result *trial, enum symptom_id symptom,
                       double possible_bps);
