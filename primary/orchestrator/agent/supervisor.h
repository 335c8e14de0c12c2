/* Restarts the stages that die or hang, and leaves alone those that were stopped on purpose. */
#pragma once

#include "primary/orchestrator/agent/pipeline.h"

/* One look at every stage. Fails, naming it, when a stage is lost to the trial that is going on. */
int supervisor_check(struct pipeline *pipeline, struct error *err);

/* Fails, naming it, when a stage has used up its restarts, so that no further trial can run. */
int supervisor_check_spent(const struct pipeline *pipeline, struct error *err);
