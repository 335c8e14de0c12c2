/* Fits a scenario with workers, which is written for a fast link, to a slow or a nominal one. */
#pragma once

#include "common/config/config.h"

/* The lab's link holds back nobody, so there a closed loop is given a rate that the link has. */
void fit_workers_rate(struct config *config);

/* The duration in which each group is asked for enough requests to be judged; 0 if its own does. */
uint64_t fit_workers_duration_ns(const struct config *config);
