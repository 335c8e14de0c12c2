/*
 * An RC connection is bound to one pair of addresses. So a spread flow is a connection for each
 * path, from one of its host's ports to one of its peer's addresses, and tx deals messages to them.
 */
#pragma once

#include "common/plan/plan.h"

/* For every group in turn: a spread one gets a QP on each path for each that it names. */
int spread_compile_group(const struct testbed *testbed, struct plan *plan, struct plan_group *group,
                         struct error *err);

/* Fills both ends of a spread group's `nth` flow, but for their bindings. */
int spread_place(const struct testbed *testbed, const struct plan *plan,
                 const struct plan_group *group, uint32_t nth, struct plan_flow *flow,
                 struct error *err);

/* Once flows and phases are compiled. Lengthens the linger, in which messages are finished. */
int spread_finish(const struct testbed *testbed, struct plan *plan, struct error *err);
