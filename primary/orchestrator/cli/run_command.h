/* What every command that runs trials does around them. */
#pragma once

#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/run/experiment.h"
#include "primary/orchestrator/search/result.h"

struct run_job {
    const char *command, *title;
    /* Runs the trials. */
    int (*perform)(struct experiment *experiment, void *context, struct error *err);
    void *context;
    bool resumable;
    json_t *input; /* by name, what else a run that resumes this one must have; or NULL */
    bool searches;
};

/* Opens the folder, starts the hosts, performs, stops and reports. Returns an exit status. */
int run_command(const struct run_job *job, const struct options *options,
                const struct config *config, struct error *err);

/* Loads a scenario (NULL: none) on the user's testbed, with the user's keys and then `sets`. */
int run_load(const struct options *options, const char *scenario, const struct text_list *sets,
             struct config *config, struct error *err);

/* Fails if the testbed cannot run the scenario. With `describe` it prints what would be sent. */
int run_check(const struct config *config, bool describe, struct error *err);

bool dry_run_may_send_fillers(const struct testbed *testbed);

/* Runs one of many trials. While a run is being resumed, it only passes over the stored one. */
int run_next_trial(struct experiment *experiment, const struct config *config, const char *purpose,
                   const struct trial_tags *tags, struct error *err);

/* The last so many trials, read as one run. */
int run_read_result(const struct experiment *experiment, size_t trials,
                    const struct search_result **result, struct error *err);
