/*
 * Counting by peer: an address that one of this host's ports or NICs talks to. Each producer counts
 * in a table of its own, whose first rows take what belongs to a port or a NIC but to no peer.
 */
#pragma once

#include <stdatomic.h>

#include "common/plan/plan.h"
#include "common/trace/counters.h"
#include "common/trace/record.h"

#define PEERS_MAX 1024U
#define PEER_FIRST_NIC HOST_PORTS_MAX
#define PEER_FIRST (HOST_PORTS_MAX + HOST_NICS_MAX)

struct peer {
    struct roce_ip ip;
    uint16_t device; /* the row of its port or NIC */
};

/* Writer: the primary, before PHASE_LOAD. A peer keeps its row for the pipeline's life. */
struct peer_table {
    _Atomic uint32_t count; /* from PEER_FIRST on */
    uint16_t sole_row;      /* of all the trial's emulated ends, if they have one peer; else 0 */
    struct peer list[PEERS_MAX];
    uint16_t row_of[SCENARIO_QPS_MAX][2]; /* by flow and by the side that is this host's */
};

struct peer_counts {
    _Atomic uint64_t rows[PEERS_MAX][COUNTER_COUNT];
};

/* Each counter has one writer, as in a slot. A port's row is its index. */
static inline void peer_count(struct peer_counts *counts, uint32_t row, enum counter counter,
                              uint64_t amount)
{
    _Atomic uint64_t *word = &counts->rows[row][counter];

    atomic_store_explicit(word, atomic_load_explicit(word, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline void peers_count_frames(struct peer_counts *counts, uint32_t row, bool received,
                                      uint64_t frames, uint64_t bytes)
{
    peer_count(counts, row, received ? COUNTER_RX_FRAMES : COUNTER_TX_FRAMES, frames);
    peer_count(counts, row, received ? COUNTER_RX_BYTES : COUNTER_TX_BYTES, bytes);
}

/* Gives a row to each peer of the plan's ends on `host`; when none is left, its port's. */
void peers_place(struct peer_table *peers, const struct plan *plan, uint32_t host);

/* Counts frames and verbs steps from their records. */
void peers_count(const struct peer_table *peers, struct peer_counts *counts,
                 const struct record *records, uint32_t count);

/* The same, for sound frames of the plan's flows that were all sent or all received. */
void peers_count_plain(const struct peer_table *peers, struct peer_counts *counts,
                       const struct record *records, uint32_t count);
