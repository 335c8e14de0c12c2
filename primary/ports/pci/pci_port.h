/*
 * A PCI function, which is driven without taking anything from the kernel or changing its settings.
 * pci_port.c has its operations.
 */
#pragma once

#include "primary/ports/pci/alignment.h"
#include "primary/ports/pci/bond.h"
#include "primary/ports/port.h"

struct port_drops {
    uint64_t missed;    /* our queues were full */
    uint64_t discarded; /* the NIC's own buffer was, as when PCIe is too slow; anybody's frames */
};

/* How the NIC's clock is read, in the ticks of its RX timestamps. */
enum clock_source {
    CLOCK_BY_DPDK,
    CLOCK_BY_VERBS,   /* mlx5 refuses DPDK's call on an isolated port, but not this one */
    CLOCK_BY_SAMPLES, /* it cannot be read */
};

struct pci_port {
    struct port base;
    bool is_mlx5;
    bool stamps, schedules;
    bool filters_vlans;
    uint32_t tick_ns; /* of a ConnectX-6 Dx's send scheduler: tx_pp */
    const char *driver;
    int numa_node;      /* or -1 */
    uint64_t speed_bps; /* of one member; 0 if it does not say */
    uint32_t ip_mtu_bytes;
    struct bond bond;
    uint32_t rule_count;
    bool rules_match_qp;
    bool qp_rules_refused; /* once, and so for good */
    enum clock_source clock_source;
    struct ibv_context *verbs;
    struct alignment alignment;
    uint64_t read_ns;
    uint32_t samples_taken;
    int64_t rdma_packets;     /* when it was opened */
    uint64_t schedule_errors; /* at the trial's load */
    struct port_drops drops;  /* when the trial was armed */
};

/* open.c: finds the port that EAL has probed, and isolates it. Returns its id. */
int pci_port_find(struct pci_port *port, struct error *err);

/* Once it is started. Also lets in what is sent to the emulated hosts. */
int pci_port_await_link(struct pci_port *port, struct error *err);

/* Reads its speed and MTU anew, and fails if the plan needs more. */
int pci_port_check(struct pci_port *port, const struct plan *plan, struct error *err);

/* steering.c: replaces its flow rules with those of the plan. After a failure there are none. */
int steering_install(struct pci_port *port, struct error *err);
void steering_remove(struct pci_port *port);

/* timing.c: what stamps its frames, and what paces them. Once it is started. */
void timing_open(struct pci_port *port);
void timing_stop_reading(struct pci_port *port);

/* Reads the clock if that is due, and takes rx's samples. */
void timing_tend(struct pci_port *port);

/* Sets the shared clock, rx_timestamps and the pacer; `plan` is NULL before the first trial. */
int timing_begin(struct pci_port *port, const struct plan *plan, struct error *err);

/* Returns the bound on the error of the trial's timestamps. */
uint64_t timing_end(struct pci_port *port);

/* "dpdk", "verbs", "sightings" (from rx's samples), or "none" for frames timed when rx polls. */
const char *timing_source(const struct pci_port *port);
