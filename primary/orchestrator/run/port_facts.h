/* What PCI ports say of themselves, as far as the orchestrator acts on it. */
#pragma once

#include "primary/orchestrator/run/fleet.h"

/* A link.rate that is left out becomes the speed of the slowest PCI port of a local host. */
void port_facts_take_speed(struct testbed *testbed);

/*
 * Once the hosts have started: shows the ports' notes, and fails if link.rate was left out and is
 * not the slowest port's speed.
 */
int port_facts_review(const struct fleet *fleet, const struct testbed *testbed, struct error *err);
