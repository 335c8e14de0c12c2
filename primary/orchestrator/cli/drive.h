/* Runs the trials that a search asks for, one after another, on one experiment. */
#pragma once

#include "primary/orchestrator/cli/conduct.h"
#include "primary/orchestrator/search/search.h"

struct drive {
    const struct options *options;
    const struct testbed *testbed;
    void (*search)(struct search *search);
    const void *context; /* the search's */
    size_t steps_max;
    uint64_t longest_ns;   /* of one trial; 0: whatever the testbed's limits allow */
    bool needs_no_results; /* each is then empty */
    bool varies_testbed;   /* the hosts are started anew for a trial that needs another layout */
};

/* Until the search is over. A trial that the testbed cannot run is listed as skipped. */
int drive_run(struct experiment *experiment, const struct drive *drive, struct error *err);

/*
 * Checks the search's first trial and, with `describe`, prints it. Returns 1 if the testbed can run
 * it, 0 with the reason in `err` if not, and a negative errno if the user's keys are wrong.
 */
int drive_check_first(const struct drive *drive, bool describe, struct error *err);

/* For --dry-run: the bounds of the trials that cannot be foreseen. */
void drive_describe_bounds(const struct testbed *testbed, size_t trials);

/* The user's testbed and keys, on a scenario that serves only to start the pipeline. */
int drive_load_testbed(const struct options *options, struct config *config, struct error *err);
