/* The doctor's result: {format, testbed, ok, hosts: [{name, launcher, checks}], paths}. */
#pragma once

#include <stdio.h>

#include "primary/orchestrator/doctor/visit.h"
#include "primary/orchestrator/run/subset.h"

/* From the hosts' answers to `examine`, with no paths yet. */
json_t *chart_open(const struct testbed *testbed, const struct visit *visits);

/* The ports and NICs that nothing blocks. */
struct subset_choice chart_usable(const json_t *chart, const struct testbed *testbed);

/* Counts the rows, and returns whether the checks were finished and none failed. */
bool chart_close(json_t *chart, bool finished);

void chart_print(const json_t *chart, FILE *out);
