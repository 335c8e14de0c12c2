/* What uplinks.c, which sweeps source ports, shares with uplink_blame.c and load.c. */
#pragma once

#include "common/util/array.h"
#include "primary/orchestrator/scan/scan.h"

/* A ring has an array for each leaf, of the NICs that can probe its uplinks. None is empty. */
static inline GPtrArray *ring_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
}

void ring_add_leaf(GPtrArray *ring, const struct scan *scan, const struct leaf *leaf);

/* Where the leaf at `index` sends in that round. The ring has two leaves or more. */
static inline const GPtrArray *ring_partner(const GPtrArray *ring, size_t index, unsigned round)
{
    return ring->pdata[(index + 1 + round % (ring->len - 1)) % ring->len];
}

/* A source port whose flow was bad at the first try. */
struct bad_port {
    struct probe_flow flow; /* the latest that was bad; it has a hop if no two traces differed */
    unsigned tries;         /* so many in a row were bad */
    unsigned lossy_tries;   /* so many, from the first, lost packets or passed none */
    unsigned counted;       /* one of those two, for the pass of the blame that is going on */
    bool hops_differ;
    bool explained; /* by an accusation */
};

/* From a NIC of one leaf to a NIC of another. */
struct sweep {
    const struct probe *probe;
    struct probe *retry; /* in the round that is going on */
    GArray *bad;         /* struct bad_port */
    const char *doubt;   /* a clause, if the blame leaves it with bad ports that nothing explains */
};

#define EACH_BAD(port, sweep) EACH_OF (struct bad_port, port, (sweep)->bad)

static inline struct leaf *sweep_leaf(const struct sweep *sweep, enum probe_side side)
{
    return sweep->probe->ends[side]->leaf;
}

/* `sweeps` are all those of that rail. */
void uplinks_blame(struct scan *scan, const struct rail *rail, GPtrArray *sweeps);

/* After every rail: one spine's accusations become one. */
void uplinks_merge_spines(struct scan *scan);
