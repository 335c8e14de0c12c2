/* What nics.c, which probes the NICs, shares with nic_alibi.c and nic_blame.c. */
#pragma once

#include "primary/orchestrator/scan/scan.h"

#define TOGETHER_MIN 4   /* so many guilty NICs of one rail, with no known leaf, may share one */
#define UNPLACED_TURNS 8 /* of NICs with no known leaf, one in so many sends at a time */

enum outcome {
    OUTCOME_GOOD,
    OUTCOME_UNCLEAR,
    OUTCOME_BAD
};

/*
 * Within a leaf, one bad flow of a few is chance and two are not. Across leaves, flows collide with
 * our own and meet bad uplinks, so one good flow shows that both NICs are good.
 */
static inline enum outcome probe_outcome(const struct probe *probe)
{
    size_t bad = 0, lossy = 0, uncounted = 0;

    for (size_t i = 0; i < probe->count; i++) {
        const struct probe_flow *flow = &probe->flows[i];

        bad += flow->defects != 0;
        lossy += flow->defects >> DEFECT_LOSS & 1;
        uncounted +=
            !flow->defects && flow->resends == PROBE_UNCOUNTED; /* as after a counter's reset */
    }
    if (probe->kind == KIND_FAR)
        return bad + (lossy ? uncounted : 0) == probe->count ? OUTCOME_BAD : OUTCOME_GOOD;
    return bad > 1 ? OUTCOME_BAD : bad ? OUTCOME_UNCLEAR : OUTCOME_GOOD;
}

static inline bool standing_is_trusted(const struct standing *standing)
{
    return standing->good > standing->against;
}

static inline bool standing_is_clear(const struct standing *standing)
{
    return standing->good >= standing->against + 2;
}

/* `proof` is by how many its bad probes must outnumber its good ones. */
static inline bool standing_is_guilty(const struct standing *standing, unsigned proof)
{
    return standing->against >= standing->good + proof;
}

/* How many of its NICs with no known leaf may send in one round. */
static inline size_t rail_room(const struct rail *rail)
{
    return rail->unplaced / UNPLACED_TURNS + 2;
}

/* No NIC under it has done well, and enough have done badly with good partners elsewhere. */
bool leaf_is_guilty(const struct scan *scan, const struct leaf *leaf, unsigned proof);

/* After the first round: the NICs of a leaf that proves to be several have no known leaf. */
void leaves_drop_false(struct scan *scan);

/* Sets each NIC's `unproven`. It sends nothing if `rc`, the scan's status so far, is a failure. */
int nics_hear_alibis(struct scan *scan, unsigned proof, int rc, struct error *err);

/* Marks each NIC, and accuses NICs, hosts and leaves. The scan has only NICs' probes so far. */
void nics_blame(struct scan *scan, unsigned proof);
