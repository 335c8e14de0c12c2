/* The host's DPDK ports, of whatever kind. Only the primary's thread calls these. */
#pragma once

#include <jansson.h>

#include "common/shm/stage.h"

/* All zero is closed. */
struct ports {
    struct port *list[HOST_PORTS_MAX];
    uint32_t count;
    struct restore *restore;
};

/* Notes how the interfaces are set, and tells EAL, here and in the stages, what to probe. */
int ports_prepare(struct ports *ports, const struct runtime *runtime, const struct testbed *testbed,
                  const struct host_conf *host, struct error *err);

/* Starts them, probes their addresses, and begins to answer ARP. `stage` is the primary's own. */
int ports_open(struct ports *ports, struct stage *stage, struct error *err);

/*
 * Safe after a failed or missing open. Ports that were `shared` are only stopped, since a stage
 * that outlives us may still poll them.
 */
void ports_close(struct ports *ports, bool has_dpdk, bool shared);

/* Every few milliseconds. */
void ports_tend(struct ports *ports);

/* Fails once a port is no longer fit to send. */
int ports_check(const struct ports *ports, struct error *err);

/* For the plan in the control block, before the stages load it. */
int ports_load(struct ports *ports, struct error *err);

/* Waits for the fillers that tx sent when it connected, and fails if any came to a port. */
int ports_arm(struct ports *ports, struct error *err);

/* The `ports` of the answer to `status`. */
json_t *ports_describe(const struct ports *ports);

/* Counts the trial's drops, and adds any `pci_ports` and `link_fault` to the answer. */
void ports_drain(struct ports *ports, json_t *answer);
