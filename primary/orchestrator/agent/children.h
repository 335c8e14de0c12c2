/* Starting, blaming and ending the processes of a pipeline. */
#pragma once

#include "primary/orchestrator/agent/pipeline.h"

int children_spawn_primary(struct pipeline *pipeline, const struct pipeline_spec *spec,
                           struct error *err);
int children_spawn_stages(struct pipeline *pipeline, const struct pipeline_spec *spec,
                          struct error *err);

/* Starts the stage of the child's name. A detached one outlives us. */
int children_spawn(const struct runtime *runtime, struct child *child, bool detached,
                   struct error *err);

/* "the stage tx0 was killed by SIGKILL", with its last words if it left any. */
void children_describe_end(const struct child *child, bool solo, struct error *err);

/* Fails, saying how, if the primary ends within that time; its end brings on the others'. */
int children_blame(struct pipeline *pipeline, uint64_t patience_ns, struct error *err);

/* The primary has been told to quit. */
void children_end(struct pipeline *pipeline);
