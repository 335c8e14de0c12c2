/* Brings a PCI port up without taking anything from the kernel, or changing its settings. */
#pragma once

#include <rte_ethdev.h>

#include "primary/nic/real_port.h"

/* Finds the port that EAL has probed, and isolates it. Returns its id, and what to configure. */
int pci_port_find(struct real_port *port, struct rte_eth_conf *conf, struct error *err);

/* Once it is started. Also lets in what is sent to the emulated hosts. */
int pci_port_await_link(struct real_port *port, struct error *err);

/* Reads its speed and MTU anew, and fails if the plan needs more. */
int pci_port_check(struct real_port *port, const struct plan *plan, struct error *err);

/* A count that rises with the RDMA traffic of the kernel's users, and not with DPDK's. */
int64_t pci_port_rdma_packets(const struct real_port *port);

/* Counts of the frames that it lost before rx could read them. Only a primary gets them. */
struct port_drops pci_port_drops(const struct real_port *port);

/* A count of the faults of its send scheduler, which mlx5 keeps only with tx_pp. */
uint64_t pci_port_schedule_errors(const struct real_port *port);
