/* Why a scenario cannot run on a testbed. Each check returns 0, or a negative errno with `err`. */
#pragma once

#include "common/plan/plan.h"

/* What the settings alone rule out, before any flow is placed. */
int refuse_settings(const struct scenario *scenario, const struct testbed *testbed,
                    struct error *err);

/* A placed flow that leads from a port or NIC to itself. */
int refuse_loops(const struct scenario *scenario, const struct testbed *testbed,
                 const struct plan *plan, struct error *err);

/* What only matters to a plan that is about to run, such as the testbed's limits. */
int refuse_plan(const struct plan *plan, const struct testbed *testbed, struct error *err);
