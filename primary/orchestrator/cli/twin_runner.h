/* Runs a diagnosis's twin on this machine. */
#pragma once

#include "primary/orchestrator/cli/search_runner.h"

/*
 * Releases the borrowed hosts, saves the twin in the run's folder, and stores what it shows in the
 * trace. A twin that cannot run is no error: the trace then says why.
 */
int twin_runner_examine(const struct search_runner *runner, const struct search *search,
                        struct suspect *suspects, struct error *err);
