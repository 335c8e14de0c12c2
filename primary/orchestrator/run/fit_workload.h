/* Fits a workload that was recorded elsewhere to the testbed. Other scenarios are left alone. */
#pragma once

#include "common/config/config.h"

/* Lowers a recorded MTU to the link's, and says so. */
void fit_workload_mtu(struct config *config);

/* Leaves time for a NIC far slower than its link, as far as limits.duration allows. */
void fit_workload_duration(struct config *config);
