/* What the orchestrator adds to a trial in which some host runs perftest; nothing otherwise. */
#pragma once

#include <stdio.h>

#include "primary/orchestrator/run/fleet.h"

/* The commands, host by host. */
void perftest_print(FILE *out, const struct config *config, const struct plan *plan);

/* After `load`: tells the operator, waits, adds to `ends`, and gives the plan perftest's PSNs. */
int perftest_meet(struct fleet *fleet, const struct config *config, struct plan *plan, GArray *ends,
                  struct error *err);

/* How long before the start the hosts must know it. */
uint64_t perftest_lead_ns(const struct plan *plan);

/* After the last `status` and before `drain`. */
int perftest_part(struct fleet *fleet, const struct testbed *testbed, const struct plan *plan,
                  struct error *err);
