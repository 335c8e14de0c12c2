/* The measure `passive`: a run's path is judged as a capture at the tester would show it. */
#pragma once

#include "analyzer/core/measure.h"

/* Whether any loss, pause or outage in this trial would be the path's own doing. */
bool run_provokes_nothing(const struct source_trial *trial);
