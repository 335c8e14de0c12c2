/* The analyzer, run as a program. A request to stop that comes meanwhile ends it: -EINTR. */
#pragma once

#include <jansson.h>

#include "common/util/error.h"
#include "primary/orchestrator/run/experiment.h"

#define ANALYZER_PROGRAM "anytest-analyze"

/*
 * Has it print its summary and write its files; returns its exit status. After an earlier request
 * to stop, it has until STOP_ANALYSIS.
 */
int analysis_report(const char *folder, struct error *err);

/*
 * The result of the trials from `first` on, with no verdict on the whole; it prints nothing. Those
 * that a resumed run has yet to retrace are left out, or its search would take another path.
 */
int analysis_result(const struct experiment *experiment, size_t first, json_t **result,
                    struct error *err);

/*
 * The scenario that replays an application's trace or a capture, as text to be freed. `paths` ends
 * with NULL; the limits are those of `anytest analyze --write-scenario`.
 */
int analysis_draft(const char *const *paths, uint32_t nics, uint32_t entries, uint64_t bytes,
                   char **text, struct error *err);

/* The names that a scenario may give in `measures`, then NULL. Free the array alone. */
int analysis_measures(const char ***names, struct error *err);
