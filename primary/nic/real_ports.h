/* The primary's hooks for the ports of a hardware testbed. Each does nothing for other ports. */
#pragma once

#include <jansson.h>

#include "primary/primary.h"

struct rte_eth_conf;

/* Notes how the interfaces are set, and tells EAL, here and in the stages, what to probe. */
int real_ports_allow(struct primary *primary, struct error *err);

/* Once `ports[index]` has its pacer and MAC. For a PCI port, also sets its id, and `conf`. */
int real_ports_add(struct primary *primary, uint32_t index, struct rte_eth_conf *conf,
                   struct error *err);

/* Where the port's queues and pools belong, or SOCKET_ID_ANY. */
int real_ports_socket(const struct primary *primary, uint32_t index);

/* The longest frame for which its driver wants room, or 0. */
uint32_t real_ports_frame_bytes(const struct primary *primary, uint32_t index);

/* Says that its node had no memory for them. */
void real_ports_note_far_memory(struct primary *primary, uint32_t index);

/* Between the queues' set-up and the start. */
int real_ports_pin(struct primary *primary, uint32_t index, struct error *err);

/* Once all are started: probes their addresses, aligns their clocks, and begins to answer ARP. */
int real_ports_settle(struct primary *primary, struct error *err);

/* Before DPDK stops them, and after. */
void real_ports_close(struct primary *primary);
void real_ports_restore(struct primary *primary);

/* Every few milliseconds. */
void real_ports_tend(struct primary *primary);

/* Fails once a port is no longer fit to send. */
int real_ports_check(const struct primary *primary, struct error *err);

/* For the plan in the control block, before the stages load it. */
int real_ports_load(struct primary *primary, struct error *err);

/* Waits for the fillers that tx sent when it connected, and fails if any came to a port. */
int real_ports_arm(struct primary *primary, struct error *err);

/* Adds to a port's row of `status`. */
void real_ports_describe(const struct primary *primary, uint32_t index, json_t *row);

/* Removes the trial's rules, counts its drops, and adds `pci_ports` and any `link_fault` to the
 * answer. */
void real_ports_drain(struct primary *primary, json_t *answer);
