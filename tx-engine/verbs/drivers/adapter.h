/* One port of a real RDMA device: its limits, its addresses, and the memory and CQs of a trial. */
#pragma once

#include <infiniband/verbs.h>

#include "tx-engine/verbs/drivers/driver.h"

/* The QPs of one group share a buffer, so that memory does not grow with their number. */
struct adapter_buffer {
    uint8_t *bytes;
    size_t mapped_bytes;
    struct ibv_mr *mr;
    bool filled_by_us; /* an emulated end sends the payload that lands here */
};

struct adapter {
    const struct nic_conf *conf;
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_device_attr limits;

    /* Of the trial. */
    struct roce_ip ip;
    struct roce_mac mac;
    uint8_t gid_index;
    struct adapter_buffer buffers[SCENARIO_GROUPS_MAX];
    struct ibv_cq **cqs;
    uint32_t cq_count;
    uint32_t cq_room; /* entries of the last CQ that no QP has claimed */
};

int adapter_open(struct adapter *adapter, const struct nic_conf *conf, struct error *err);
void adapter_close(struct adapter *adapter);

/* Checks that the port is up and carries the MTU, and finds the GID and the MAC of `ip`. */
int adapter_bind(struct adapter *adapter, const struct roce_ip *ip, uint32_t mtu_bytes,
                 struct error *err);

/* Gives the group a zeroed, registered buffer, unless it has one. */
int adapter_provide_buffer(struct adapter *adapter, uint32_t group, uint32_t bytes,
                           struct error *err);

/* A CQ that `entries` more completions cannot overrun. */
int adapter_claim_cq(struct adapter *adapter, uint32_t entries, struct ibv_cq **cq,
                     struct error *err);

/* qp_connect.c: takes a QP from INIT to RTS, towards the peer that the plan gives its end. */
int adapter_connect_qp(const struct adapter *adapter, struct stage *stage, struct ibv_qp *qp,
                       uint32_t end, struct error *err);

/* Frees all that belongs to the trial. Its QPs must be gone. */
void adapter_release(struct adapter *adapter);
