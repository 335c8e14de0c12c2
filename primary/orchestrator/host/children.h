/* Starting, blaming and ending the processes of a pipeline. */
#pragma once

#include "primary/orchestrator/host/pipeline.h"

int children_spawn_primary(struct pipeline *pipeline, const struct pipeline_spec *spec,
                           struct error *err);
int children_spawn_stages(struct pipeline *pipeline, const struct pipeline_spec *spec,
                          struct error *err);

bool children_any_ended(struct pipeline *pipeline);

/*
 * Something has gone wrong, as `err` says. If a process has ended, or does in a moment, this
 * names it in `err` instead. Returns a negative errno.
 */
int children_blame(struct pipeline *pipeline, struct error *err);

/* The primary has been told to quit. */
void children_end(struct pipeline *pipeline);
