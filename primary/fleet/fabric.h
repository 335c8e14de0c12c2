/* The model as a leaf-spine, flow by flow. It sees a scan's orders, and nothing of its reasons. */
#pragma once

#include "common/config/config.h"
#include "common/protocol/probe.h"
#include "common/util/random.h"

/* A NIC with its cable, a switch, or a link between two switches. */
struct part {
    double rate, loss; /* the share that is left, and the share that is lost */
    uint64_t delay_ns;
    uint32_t flows[PROBE_SIDES]; /* just now, in each direction */
};

struct fabric_nic {
    struct part part;
    const struct nic_conf *conf;
    const char *host;
    struct roce_ip address;
    uint32_t slot, leaf;
    double ceiling; /* the share of the link that its host feeds */
    /* Of its probe: */
    struct fabric_nic *peer;
    uint16_t *ports;
    size_t count;
    uint64_t mtu_bytes;
};

struct fabric_host {
    const char *name;
    struct fabric_nic *nics;
    size_t nic_count;
    bool down, busy;
};

struct fabric {
    const struct model_conf *model;
    uint64_t link_bps;
    struct fabric_host *hosts;
    size_t host_count;
    GHashTable *host_names, *addresses; /* to hosts, and to NICs */
    GPtrArray *leaf_names;
    struct part *leaves, *spines, *links; /* links: [leaf * spines + spine] */
    struct random random;
};

/* It lasts as long as the process. */
int fabric_build(struct fabric *fabric, const struct config *config, struct error *err);

struct sender {
    struct fabric_nic *nic;
    uint64_t packets, duration_ns, rate_bps;
    bool together, trace;
    bool disturbed; /* its host is busy throughout */
};

/* Runs them side by side, and answers for each flow. */
void fabric_send(struct fabric *fabric, struct sender *senders, size_t count);
