/* An emulated RDMA NIC: RC requester and responder, with congestion control at both ends. */
#pragma once

#include "primary/model/counters.h"
#include "primary/model/pfc.h"

struct rnic;

struct rnic_setup {
    const char *name;
    uint8_t index;
    bool is_sender;          /* in this trial: it counts the trial's senders, not its peers */
    struct packet_sink wire; /* takes each packet as its last bit leaves */
    struct link_counts *counts;
};

struct rnic *rnic_open(struct world *world, const struct rnic_setup *setup);

/* Takes a packet whose last bit arrives at `arrival_ps`. Calls come in order of that time. */
void rnic_arrive(struct rnic *nic, struct packet *packet, uint64_t arrival_ps);

void rnic_command(struct rnic *nic, const struct nic_command *command);
