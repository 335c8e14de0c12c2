/* One address of one RoCE port of this host, and the probes that it takes part in. */
#pragma once

#include <infiniband/verbs.h>

#include "common/machine/device.h"
#include "common/protocol/probe.h"
#include "common/util/error.h"

#define MESSAGE_PACKETS 64U
#define BUFFER_BYTES (MESSAGE_PACKETS * 4096U)
#define SEND_DEPTH 16U

struct flow {
    struct ibv_qp *qp; /* NULL once it has been used, or if it cannot be connected */
    uint16_t port;
    uint64_t packets, elapsed_ns, resends, rtt_ns;
    char hop[CONFIG_NAME_MAX];
};

struct connection {
    struct flow flows[PROBE_FLOWS_MAX];
    size_t count;
    struct roce_ip peer;
    uint32_t rkey, mtu_bytes;
    uint64_t address;
    uint8_t tos;
};

struct nic {
    struct device device;
    struct gid gid;
    /* From its first probe on: */
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_mr *mr;
    uint64_t serial; /* tells a flow's completions from those that an earlier one left */
    struct connection sides[PROBE_SIDES];
    struct probe_line order; /* to send, while `sends` is set */
    bool sends;
    GHashTable *hop_names;
};

/* find.c: answers with each, and appends it. */
void nics_discover(const char *host, uint64_t ip_version, GPtrArray *nics);

/* How often its requesters have had to send again; -1 if it does not count that. */
int64_t nic_resends(const struct nic *nic);

/* Waits until its counters show all that has happened. */
void nic_await_counters(const struct nic *nic);

/* connect.c */
int nic_open(struct nic *nic, const struct probe_line *order, struct probe_line *ends,
             struct error *err);
int nic_connect(struct nic *nic, const struct probe_line *order, struct error *err);
void nic_close_flows(struct nic *nic);
void flow_close(struct flow *flow);

/* send.c: carries out its order. It may have a thread of its own. */
void nic_send(struct nic *nic);

/* trace.c: finds the `hop` of each flow that it sent. */
void nic_trace(struct nic *nic);
