/* Keeps a trace from growing with the number of NICs times that of trials. Pure. */
#pragma once

#include <jansson.h>

#include "common/plan/plan.h"

/* Removes from a host's snapshots those of NICs that had no flow and were not paused. */
void bystanders_drop(json_t *snapshots, const struct plan *plan, const struct testbed *testbed,
                     size_t host);
