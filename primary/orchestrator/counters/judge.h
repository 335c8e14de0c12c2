/* What the rules share. */
#pragma once

#include "primary/orchestrator/counters/count_limits.h"
#include "primary/orchestrator/counters/suspects.h"

#define KIND(kind) (1U << (kind))
#define LINK_ERRORS (KIND(COUNT_CRC_ERRORS) | KIND(COUNT_SYMBOL_ERRORS))
#define PACKET_BYTES 4096
#define IDLE_SHARE 0.001 /* of the busiest NIC's packets; one below it is nobody's peer */

enum direction {
    RECEIVED,
    SENT,
    DIRECTIONS,
};

/* Over the readings if there are several, and else since the counters began. */
struct amount {
    const struct track *largest; /* NULL: the NIC has no such counter */
    bool grown;
    double sum, by_priority[WHOLE_LINK + 1];
    unsigned priorities; /* a bit for each that has a counter */
};

/* Adds up kinds and priorities. Of several counters of one thing, the greatest counts. */
struct amount amount_of(const struct nic *nic, unsigned kinds, enum direction direction);

/* The same, but only by growth or only by totals, so that it matches another amount. */
struct amount amount_like(const struct nic *nic, unsigned kinds, enum direction direction,
                          bool grown);

/* Both ways together, by whichever counter shows the most; NAN if none does. */
double packets_of(const struct nic *nic, bool grown);

/* Sentences that quote the counters: "rx_crc_errors_phy rose by 4100 in 60 s." */
const char *amount_evidence(const struct nic *nic, unsigned kinds, enum direction direction);

static inline bool amount_is_rdma(const struct amount *amount)
{
    return amount->largest && amount->largest->counter->traits & COUNTER_OF_RDMA;
}

/* A NIC that a rule can judge. Only those of one `sort` are compared. */
struct peer {
    struct nic *nic;
    uintptr_t sort;
    double value, packets;
};

struct peer_group {
    const struct peer *judged, *peers; /* the latter include the former */
    size_t judged_count, peer_count;
    bool is_rail;
};

typedef void judge_group(struct suspects *suspects, const struct peer_group *group,
                         const void *context);

/*
 * With `by_rail`, a NIC's peers are those of its name on other hosts, since storage and compute
 * NICs differ for good reasons. Where there are few of those, all of its sort are.
 */
void judge_among_peers(struct suspects *suspects, GArray *members, bool by_rail, judge_group *judge,
                       const void *context);

static inline bool is_suspected(const struct nic *nic, enum rule_id rule)
{
    return nic->suspected & 1U << rule;
}

void note_judged(struct suspects *suspects, struct nic *nic, enum rule_id rule);
void note_unsettled(struct suspects *suspects, struct nic *nic, enum rule_id rule,
                    const char *clause);
void note_suspect(struct suspects *suspects, struct nic_suspect suspect);

/* Keeps the first of those that have the same `topic`, with which it must begin. */
void note_remark(struct suspects *suspects, const char *topic, const char *rest);

void judge_counts(struct suspects *suspects);
void judge_classes(struct suspects *suspects);
void judge_bonds(struct suspects *suspects);
void judge_congestion_control(struct suspects *suspects, bool dcqcn_expected);
void judge_pcie(struct suspects *suspects);
void judge_settings(struct suspects *suspects);
