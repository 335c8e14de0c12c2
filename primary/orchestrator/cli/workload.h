/* What replay, diagnose --workload and whatif take as their load. */
#pragma once

#include "primary/orchestrator/cli/commands.h"

enum workload_extent {
    WORKLOAD_WHOLE,  /* as much as the testbed can be given */
    WORKLOAD_SAMPLE, /* for one trial among hundreds, which a twin runs again */
};

/* `first`, unless that is NULL, and then the rest up to their NULL. It lies in the arena. */
const char *const *workload_paths(const char *first, const char *const *rest);

/*
 * Sets the options' scenario: the one that a path names, or one that replays an application's
 * trace or a capture, cut to their testbed.
 */
int workload_choose(const char *const *paths, enum workload_extent extent, struct options *options,
                    struct error *err);

/*
 * Loads a sample of --workload and the operands, and fails if the testbed cannot run it. Gives the
 * NICs of `testbed`, which is the options', the roles that they play in it.
 */
int workload_load(const struct options *options, struct config *config, struct testbed *testbed,
                  struct error *err);

/* What a run that resumes must have in common with the first; NULL without a workload. */
json_t *workload_identity(const struct config *config);
