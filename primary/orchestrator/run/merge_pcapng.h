/* frames.pcapng: the spools of every tx and rx (common/shm/tap.h), merged in order of time. */
#pragma once

#include "primary/orchestrator/run/experiment.h"

/* Once the hosts have stopped. Removes the spools, unless it fails. */
int frames_merge(const struct experiment *experiment, uint64_t limit_bytes, struct error *err);

/* The same for the spools that a run, which has ended, left in its folder, if there are any. */
int frames_merge_rest(const char *folder, uint64_t limit_bytes, struct error *err);
