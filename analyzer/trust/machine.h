/* What the tester's machines did to a trial: stalls, clocks, the lease, and each stage's cost. */
#pragma once

#include "analyzer/core/result.h"

/* Adds a trial to result.json's "stages". They are figures of the wall clock, on any testbed. */
void machine_report_stages(struct result *result, const struct source_trial *trial);
