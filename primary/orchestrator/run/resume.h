/*
 * Resuming. A search is a pure function of its results, so it asks for the stored trials again, in
 * order, and is answered from the trace until they run out.
 */
#pragma once

#include "primary/orchestrator/run/experiment.h"

#define RESUME_FILE "config/command.json"

/* Keeps others from resuming it meanwhile. `shown` is its folder, for a refusal. */
int resume_lock(struct experiment *experiment, const char *shown, struct error *err);

/*
 * Takes the folder of an experiment with the same identity, and its journal up to the last whole
 * trial. A refusal changes nothing.
 */
int resume_open(struct experiment *experiment, const struct experiment_spec *spec,
                const struct testbed *testbed, struct error *err);

/* Passes over the next stored trial; -ESTALE if it is not this one. Some must be `pending`. */
int resume_replay(struct experiment *experiment, const struct config *config, const char *label,
                  struct error *err);
