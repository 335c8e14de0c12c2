/* Trials that a stage's end disturbed. No record of theirs is read. */
#pragma once

#include "analyzer/core/result.h"

static inline bool restarts_disturbed(const struct source_trial *trial)
{
    return json_object_get(trial->info, "disturbed");
}

/* Warns of the trial's earlier attempts, which were void. */
void restarts_report(struct result *result, const struct source_trial *trial);
