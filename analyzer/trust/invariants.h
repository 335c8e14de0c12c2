/* The functions that judge one invariant each, for the table in invariants.c. */
#pragma once

#include "analyzer/trust/trust.h"

#define HELD(...) ((struct invariant_row){ .held = true, .detail = textf(__VA_ARGS__) })
#define BROKEN(...) ((struct invariant_row){ .detail = textf(__VA_ARGS__) })
#define NOT_JUDGED ((struct invariant_row){ .held = true }) /* it gets no row */

struct invariant_row judge_no_stall(const struct trial_totals *totals);
struct invariant_row judge_clocks_aligned(const struct trial_totals *totals);
struct invariant_row judge_recording_harmless(const struct trial_totals *totals);
struct invariant_row judge_timed_to_completion(const struct trial_totals *totals);

/* Of the stages that send or receive; NULL if the trace does not tell. */
const struct stage_report *longest_stall(const struct source_trial *trial);

/* Writes result.json's "recording", if the trial is a rerun in summary mode. */
void recording_report(const struct trial_totals *totals, struct result *result);
