/* Finds the port or NIC of a testbed that plays a scenario's sender or receiver. */
#pragma once

#include "common/plan/plan.h"

/* Fills all of `end` but its binding. */
int place_end(const struct testbed *testbed, enum role role, bool sender, uint32_t number,
              struct plan_end *end, struct error *err);

/* Refuses tester settings that the testbed's ports cannot honour. */
int place_check_ports(const struct testbed *testbed, struct error *err);
