/* Sends a few packets along each path, to see whether RoCE passes both ways. */
#pragma once

#include "primary/orchestrator/checks/check_list.h"
#include "primary/orchestrator/run/subset.h"

#define PROBE_SCENARIO "gate/reach"

/* Fits that scenario to the testbed's limits, and keeps the link otherwise idle. */
void probes_prepare(struct config *config);

/* For --dry-run. */
void probes_describe(const struct config *config);

/*
 * Adds a row for each path among the `usable` devices. The trace stays in `folder`, unless that is
 * NULL. What goes wrong on a host is a row too, and no error. -EEXIST: the folder cannot be had.
 */
int probes_run(const struct config *config, const struct subset_choice *usable, const char *folder,
               struct check_list *checks, struct error *err);
