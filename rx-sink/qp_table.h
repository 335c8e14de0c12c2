/* Finds a lane's emulated QP by address and number, since numbers repeat between hosts. */
#pragma once

#include <stdalign.h>

#include <rte_branch_prediction.h>

#include "common/plan/plan.h"
#include "rx-sink/prediction.h"
#include "rx-sink/responder.h"

enum rx_qp_flag {
    QP_READS_STAMPS = 1 << 0,
    QP_ONLY_RECORDS = 1 << 1, /* in open loop, a requester or the peer of an emulated one */
};

/* The headers of a QP's middle packets, which the fast path keeps. */
union kept_headers {
    prediction_chunk chunks[PREDICTION_CHUNKS];
    struct {                /* in place of the MACs, which no mask covers */
        uint64_t form;      /* see burst.c; 0 until some are kept */
        uint32_t icrc_part; /* icrc_pattern_fixed_part() */
    };
};

/* One cache line, and over IPv4 one more for the headers. */
struct rx_qp {
    alignas(64) struct roce_ip ip;
    uint32_t qpn; /* 0: an empty place */
    uint32_t flow;
    uint32_t first_psn;
    uint8_t group;
    uint8_t flags;
    uint8_t side; /* an empty place's is SIDE_REQUESTER */
    uint8_t port;
    /* A requester's state is in tx. Here it uses only `expected`, to unwrap READ responses. */
    struct responder responder;
    union kept_headers kept;
};

static_assert(offsetof(struct rx_qp, kept) == 64 && SCENARIO_GROUPS_MAX <= UINT8_MAX,
              "mind the cache");

struct qp_table {
    struct rx_qp *qps;
    uint32_t mask;
    uint32_t shift;              /* from a hash to its place */
    struct rx_qp *(*of_flow)[2]; /* by flow and side, for those on this lane */
};

void qp_table_open(struct qp_table *table, const struct plan *plan, uint32_t host, uint32_t lane);
void qp_table_close(struct qp_table *table);

/* Takes up the first PSNs that were not known until the ends were bound. */
void qp_table_connect(struct qp_table *table, const struct plan *plan);

/* Fibonacci hashing, under which consecutive numbers never collide. */
static inline uint32_t qp_table_first_place(const struct qp_table *table, struct roce_ip_words ip,
                                            uint32_t qpn)
{
    return (qpn + be32toh((uint32_t)(ip.low >> 32)) * 0x85ebca6bU) * 0x9e3779b9U >> table->shift;
}

/* The QP, or the empty place where it would be. */
static inline struct rx_qp *qp_table_probe_words(const struct qp_table *table,
                                                 struct roce_ip_words ip, uint32_t qpn)
{
    for (uint32_t at = qp_table_first_place(table, ip, qpn);; at = (at + 1) & table->mask) {
        struct rx_qp *qp = &table->qps[at];
        struct roce_ip_words own = roce_ip_load_words(qp->ip.bytes);

        if (likely(!((qp->qpn ^ qpn) | (own.low ^ ip.low) | (own.high ^ ip.high))) || !qp->qpn)
            return qp;
    }
}

static inline struct rx_qp *qp_table_probe(const struct qp_table *table, const struct roce_ip *ip,
                                           uint32_t qpn)
{
    return qp_table_probe_words(table, roce_ip_load_words(ip->bytes), qpn);
}
