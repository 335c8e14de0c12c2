/* Sends a few packets along each path, to see whether RoCE passes both ways. */
#pragma once

#include "primary/orchestrator/cli/options.h"
#include "primary/orchestrator/doctor/checkup.h"
#include "primary/orchestrator/run/subset.h"

/* The user's testbed and keys, with the probe as its scenario. */
int doctor_probes_load(const struct options *options, struct config *config, struct error *err);

/* For --dry-run. */
int doctor_probes_describe(const struct config *config, struct error *err);

/*
 * Adds a row for each path among the `usable` devices. The trace stays in `folder`, unless that is
 * NULL. What goes wrong on a host is a row too, and no error. -EEXIST: the folder cannot be had.
 */
int doctor_probes_run(const struct config *config, const struct subset_choice *usable,
                      const char *folder, struct checkup *checkup, struct error *err);
