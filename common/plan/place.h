/* Finds the port or NIC of a testbed that plays a scenario's sender or receiver. */
#pragma once

#include "common/plan/plan.h"

/* Fills all of `end` but its binding. `port` is the group's. */
int place_end(const struct testbed *testbed, enum role role, bool sender, uint32_t number,
              uint32_t port, struct plan_end *end, struct error *err);

/* Puts an end that has its number behind the `nth` port with that role, at its address `index`. */
int place_on_port(const struct testbed *testbed, enum port_role role, uint32_t nth, uint32_t index,
                  struct plan_end *end, struct error *err);

/* The most flow rules that a trial may need on a port. More would take seconds to make. */
#define PLACE_RULES_MAX 4096U

/* An address has a lane. If a group has fewer addresses than lanes, its QPs take them in turn. */
void place_lanes(const struct testbed *testbed, struct plan *plan);
