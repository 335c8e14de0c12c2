/* From what the trials showed to the run's figures, findings, verdict and exit status. */
#pragma once

#include "analyzer/core/result.h"

/* Gives the run each key of its trials. A measure's finish may then replace any. */
void verdict_merge_trials(struct result *result);

/* Sets "valid", "verdict" and "status", given the invariants that broke anywhere in the run. */
void verdict_conclude(struct result *result, unsigned broken);

/* A finding's role as a noun: "receiver NIC". */
const char *verdict_role_noun(const char *role);
