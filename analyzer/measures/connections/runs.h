/* The measure `passive`: a run's path is judged as a capture at the tester would show it. */
#pragma once

#include "analyzer/trust/trust.h"

/* Whether any loss, pause or outage in this trial would be the path's own doing. */
bool run_provokes_nothing(const struct source_trial *trial);

/* A clause on loss or pauses that the scenario did not ask for, from the totals alone; or NULL. */
const char *run_trouble_text(const struct trial_totals *totals);
