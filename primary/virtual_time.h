/*
 * Virtual time. In each round the stages that have work run one window side by side; then the model
 * runs it alone. What either emits is seen only in a later round, so no result depends on how the
 * processes were scheduled. Time in which nobody has work is skipped.
 */
#pragma once

#include "primary/primary.h"

/* Chooses the length of the windows, once the trial's plan is compiled. */
void virtual_time_load(struct primary *primary, const struct model_conf *model);

/* Makes every stage due now. */
void virtual_time_begin(struct primary *primary);

/* Runs rounds towards the trial's end for about `budget_ns` of the wall clock. */
int virtual_time_advance(struct primary *primary, uint64_t budget_ns, struct error *err);
