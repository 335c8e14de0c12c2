/* What nics.c, which probes the NICs, shares with nic_blame.c. */
#pragma once

#include "primary/orchestrator/scan/scan.h"

enum outcome {
    OUTCOME_GOOD,
    OUTCOME_UNCLEAR,
    OUTCOME_ILL
};

/*
 * Within a leaf, one ill flow of a few is chance and two are not. Across leaves, flows collide with
 * our own and meet bad uplinks, so one good flow shows that both NICs are good.
 */
static inline enum outcome probe_outcome(const struct probe *probe)
{
    size_t ill = 0, lossy = 0, uncounted = 0;

    for (size_t i = 0; i < probe->count; i++) {
        const struct flow *flow = &probe->flows[i];

        ill += flow->ill != 0;
        lossy += flow->ill >> ILL_LOSS & 1;
        uncounted +=
            !flow->ill && flow->resends == PROBE_UNCOUNTED; /* as after a counter's reset */
    }
    if (probe->kind == KIND_FAR)
        return ill + (lossy ? uncounted : 0) == probe->count ? OUTCOME_ILL : OUTCOME_GOOD;
    return ill > 1 ? OUTCOME_ILL : ill ? OUTCOME_UNCLEAR : OUTCOME_GOOD;
}

static inline bool standing_is_clear(const struct standing *standing)
{
    return standing->good >= standing->against + 2;
}

/* `proof` is by how many its ill probes must outnumber its good ones. */
static inline bool standing_is_guilty(const struct standing *standing, unsigned proof)
{
    return standing->against >= standing->good + proof;
}

/* No NIC under it has done well, and enough of them have done badly with good partners elsewhere.
 */
bool leaf_is_guilty(const struct scan *scan, const struct leaf *leaf, unsigned proof);

/* After the first round: the NICs of a leaf that proves to be several have no known leaf. */
void leaves_drop_false(struct scan *scan);

/* Marks each NIC, and accuses NICs, hosts and leaves. The scan has only NICs' probes so far. */
void nics_blame(struct scan *scan, unsigned proof);
