/* Finds a lane's emulated QP by address and number, since numbers repeat between hosts. */
#pragma once

#include "common/plan/plan.h"
#include "rx-sink/responder.h"

struct rx_qp {
    struct roce_ip ip;
    uint32_t qpn; /* 0: an empty place */
    uint32_t flow;
    uint32_t first_psn;
    uint16_t group;
    uint8_t side;
    uint8_t port;
    /* A requester's state is tx's: it uses only `expected`, to unwrap the PSNs of READ responses.
     */
    struct responder responder;
};

struct qp_table {
    struct rx_qp *qps;
    uint32_t mask;
};

int qp_table_open(struct qp_table *table, const struct plan *plan, uint32_t host, uint32_t lane,
                  struct error *err);
void qp_table_close(struct qp_table *table);

/* Takes up the first PSNs that were not known until the ends were bound. */
void qp_table_connect(struct qp_table *table, const struct plan *plan);

/* The QP, or the empty place where it would be. */
static inline struct rx_qp *qp_table_probe(const struct qp_table *table, const struct roce_ip *ip,
                                           uint32_t qpn)
{
    uint32_t at = qpn + (uint32_t)(ip->bytes[14] << 8 | ip->bytes[15]) * 0x9e3779b1U;

    for (at = at * 0x85ebca6bU >> 13;; at++) {
        struct rx_qp *qp = &table->qps[at & table->mask];

        if (!qp->qpn || (qp->qpn == qpn && roce_ip_equal(&qp->ip, ip)))
            return qp;
    }
}
