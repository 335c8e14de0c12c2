/* What every command that runs trials does around them. */
#pragma once

#include "primary/orchestrator/cli/options.h"
#include "primary/orchestrator/run/experiment.h"

struct programme {
    const char *command, *title;
    /* Runs the trials on a started experiment. */
    int (*perform)(struct experiment *experiment, const void *context, struct error *err);
    const void *context;
};

/* Loads a scenario (NULL: none) on the user's testbed, with the user's keys and then `sets`. */
int conduct_load(const struct options *options, const char *scenario, const json_t *sets,
                 const char *const *known_measures, struct config *config, struct error *err);

/* Fails if the testbed cannot run the scenario; with `describe`, prints what it would send. */
int conduct_check(const struct config *config, bool describe, struct error *err);

/* Opens the folder, starts the hosts, performs, stops and reports. Returns an exit status. */
int conduct(const struct programme *programme, const struct options *options,
            const struct config *config, struct error *err);

/* The same, with further `input` by name, which a run that resumes this one must also have. */
int conduct_on(const struct programme *programme, const struct options *options,
               const struct config *config, json_t *input, struct error *err);
