/* The delay of the unloaded path, which holds the offset and the drift of the two clocks. */
#pragma once

#include "analyzer/measures/cp/transits.h"

/* Turns the one-way delay in each arrived packet's `wait_ns` into its wait. */
int baseline_remove(struct passages *passages, const struct source_trial *trial);
