/* Runs the trials that a fingerprint or a diagnosis asks for. */
#pragma once

#include "primary/orchestrator/cli/run_command.h"
#include "primary/orchestrator/search/diagnosis.h"

/* So many trials may pass limits.pause. The next that does ends the search. */
#define PAUSE_ALLOWANCE 2U

struct search_runner {
    const struct options *options;
    const struct config *config;       /* the user's testbed, with no scenario */
    bool roles[DEVICE_ROLES];          /* those asked for that the testbed can play */
    const char *lacking[DEVICE_ROLES]; /* why it cannot play one that was asked for, or NULL */
    struct experiment *experiment;
    uint64_t budget_ns, deadline_ns; /* no trial starts that would end after the deadline */
};

/* Fills in the roles, and fails if none remains. */
int search_runner_find_roles(struct search_runner *runner, struct error *err);

/* From --budget, or else from how many devices are to be tested, a NIC once for each role. */
int search_runner_set_budget(struct search_runner *runner, uint32_t devices, struct error *err);

/* Notes the roles in the experiment's trace, which also lists each trial that cannot be run. */
struct search *search_runner_start(struct search_runner *runner, struct experiment *experiment,
                                   size_t steps_max, struct error *err);
int search_runner_finish(struct search_runner *runner, struct search *search);

/* For --dry-run (search_plan.c). Returns an exit status. */
int search_plan_print(const struct search_runner *runner, const char *command,
                      const struct diagnosis *diagnosis);
