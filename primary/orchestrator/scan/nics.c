/*
 * Each NIC sends to, and receives from, others of its leaf until it is cleared or found guilty.
 * After the first two rounds only the NICs in doubt are probed, against partners that did well.
 */
#include "primary/orchestrator/scan/nics.h"

#include <math.h>
#include <stdlib.h>

#include "common/util/array.h"
#include "common/util/sort.h"

#define BROAD_ROUNDS 2U
#define SAMPLE_PROBES 1000
#define CANDIDATES_MAX 256
#define FALSE_ALARMS 1e-3 /* in a whole scan */
#define PRIOR_PROBES 20   /* taken as good, so that a handful of probes cannot raise the proof */
#define MISHAP_MARGIN 1.5 /* the unlucky NICs' mishaps are not among those counted */
#define PROOF_MIN 4U

static bool is_settled(const struct scan_nic *nic, enum probe_side side, unsigned proof)
{
    return standing_is_clear(&nic->standing[side]) ||
           standing_is_guilty(&nic->standing[side], proof) || (nic->leaf && nic->leaf->accused);
}

static bool is_suspect(const struct standing *standing)
{
    return standing->bad && !standing_is_trusted(standing);
}

static bool is_partly_good(const struct probe *probe)
{
    for (size_t i = 0; i < probe->count; i++)
        if (!probe->flows[i].defects)
            return true;
    return false;
}

static bool does_well(const struct standing *standing)
{
    return standing->good && 2 * standing->good >= standing->bad;
}

/*
 * By how many a NIC's bad probes must outnumber its good ones for a false alarm to be unlikely. The
 * odds of a mishap come from bad probes that had a good flow, or whose NICs otherwise do well.
 */
static unsigned proof_needed(const struct scan *scan)
{
    double good = PRIOR_PROBES, mishaps = 0;

    EACH_IN (struct probe, probe, scan->probes) {
        enum outcome outcome = probe_counts(probe) ? probe_outcome(probe) : OUTCOME_UNCLEAR;

        good += outcome == OUTCOME_GOOD;
        mishaps +=
            outcome == OUTCOME_BAD && ((!probe->of_suspect && is_partly_good(probe)) ||
                                       (does_well(&probe->ends[PROBE_OUT]->standing[PROBE_OUT]) &&
                                        does_well(&probe->ends[PROBE_IN]->standing[PROBE_IN])));
    }

    double odds = CLAMP(MISHAP_MARGIN * mishaps / good, 0.02, 0.9);

    return MAX(PROOF_MIN,
               (unsigned)ceil(log(FALSE_ALARMS / (2.0 * scan->nics->len + 1)) / log(odds)));
}

/* Counts each NIC's standing anew, and returns the proof that is needed. */
static unsigned count_standings(struct scan *scan)
{
    EACH_IN (struct scan_nic, nic, scan->nics)
        for (struct standing *own = nic->standing; own < nic->standing + PROBE_SIDES; own++)
            *own = (struct standing){ .partner = own->partner };
    EACH_IN (struct probe, probe, scan->probes) {
        for (enum probe_side side = 0; side < PROBE_SIDES && probe_counts(probe); side++) {
            struct standing *own = &probe->ends[side]->standing[side];
            enum outcome outcome = probe_outcome(probe);

            own->probes++;
            own->good += outcome == OUTCOME_GOOD;
            own->bad += outcome == OUTCOME_BAD;
            if (probe->kind == KIND_NEAR)
                own->near_lead += (outcome == OUTCOME_BAD) - (outcome == OUTCOME_GOOD);
        }
    }
    EACH_IN (struct probe, probe, scan->probes) {
        if (!probe_counts(probe) || probe_outcome(probe) != OUTCOME_BAD)
            continue;
        for (enum probe_side side = 0; side < PROBE_SIDES; side++) {
            struct standing *own = &probe->ends[side]->standing[side];
            const struct standing *other = &probe->ends[!side]->standing[!side];

            if (other->good && other->good * own->probes >= own->good * other->probes) {
                own->against++;
                own->witness = probe;
            }
        }
    }
    return proof_needed(scan);
}

/* A leaf's uplinks carry one of our probes each way, so that ours do not collide there. */
static bool has_room(const struct scan *scan, const struct scan_nic *nic, enum probe_side side)
{
    return nic->leaf ? nic->leaf->used[side] != scan->rounds + 1 : nic->rail->room > 0;
}

#define RANK_BEST 5

/* How well `other` would do as the partner of that side of `nic`; 0: not at all. */
static int rank_of(const struct scan *scan, const struct scan_nic *nic, enum probe_side side,
                   const struct scan_nic *other, bool near)
{
    const struct standing *own = &nic->standing[side], *theirs = &other->standing[!side];

    if (other->host == nic->host || other->rail != nic->rail || other->probes[!side] ||
        scan_absence(scan, other) ||
        (!near && (!has_room(scan, other, !side) || (nic->leaf && other->leaf == nic->leaf))))
        return 0;
    if (is_suspect(own) && !standing_is_trusted(theirs))
        return own->probes >= BROAD_ROUNDS + !near ? 0 : other == own->partner ? 1 : 2;
    if (is_suspect(theirs))
        return own->probes < BROAD_ROUNDS;
    if (other == own->partner)
        return 3;
    return standing_is_clear(theirs) && !is_suspect(own) ? 4 : RANK_BEST;
}

static struct scan_nic *find_partner(struct scan *scan, const struct scan_nic *nic,
                                     enum probe_side side, bool near)
{
    const GPtrArray *among = near ? nic->leaf->nics : nic->rail->nics;
    size_t start = random_next(&scan->random) % among->len;
    struct scan_nic *best = NULL;
    int best_rank = 0;

    for (size_t i = 0; i < MIN(among->len, CANDIDATES_MAX) && best_rank < RANK_BEST; i++) {
        struct scan_nic *other = among->pdata[(start + i) % among->len];
        int rank = rank_of(scan, nic, side, other, near);

        best = rank > best_rank ? other : best;
        best_rank = MAX(rank, best_rank);
    }
    return best;
}

/* Whether a partner in its own leaf could tell anything, even if none is free in this round. */
static bool has_neighbour(const struct scan *scan, const struct scan_nic *nic, enum probe_side side)
{
    EACH_IN (struct scan_nic, other, nic->leaf->nics)
        if (other->host != nic->host && other->rail == nic->rail && !scan_absence(scan, other) &&
            (nic->standing[side].probes < BROAD_ROUNDS ||
             standing_is_trusted(&other->standing[!side])))
            return true;
    return false;
}

static void pair(struct scan *scan, struct scan_nic *nic, enum probe_side side)
{
    struct scan_nic *ends[PROBE_SIDES];
    struct scan_nic *other = nic->leaf ? find_partner(scan, nic, side, true) : NULL;
    bool near = other;

    if (!near && (!has_room(scan, nic, side) || (nic->leaf && has_neighbour(scan, nic, side)) ||
                  !(other = find_partner(scan, nic, side, false))))
        return;
    ends[side] = nic;
    ends[!side] = other;
    for (enum probe_side end = 0; end < PROBE_SIDES; end++) {
        ends[end]->standing[end].partner = ends[!end];
        if (!near && ends[end]->leaf)
            ends[end]->leaf->used[end] = scan->rounds + 1;
    }
    nic->rail->room -= !near && (!nic->leaf || !other->leaf);
    struct probe *probe =
        scan_add_probe(scan, near ? KIND_NEAR : KIND_FAR, ends[PROBE_OUT], ends[PROBE_IN],
                       near ? SCAN_FEW_PORTS : 2 * SCAN_FEW_PORTS);

    probe->of_suspect = is_suspect(&nic->standing[side]);
}

static int by_sender(const void *a, const void *b)
{
    const struct scan_nic *first = (*(struct probe *const *)a)->ends[PROBE_OUT];
    const struct scan_nic *second = (*(struct probe *const *)b)->ends[PROBE_OUT];

    return first->host == second->host ? COMPARE(first->slot, second->slot)
                                       : COMPARE(first->host, second->host);
}

/* Suspects choose first. The order is random, so that those who send at once lie far apart. */
static void plan_round(struct scan *scan, GPtrArray *order, unsigned proof)
{
    EACH_IN (struct rail, rail, scan->rails)
        rail->room = rail_room(rail);
    EACH_IN (struct leaf, leaf, scan->leaves)
        leaf->accused = leaf_is_guilty(scan, leaf, proof);
    for (size_t i = order->len; i > 1; i--) {
        size_t other = random_next(&scan->random) % i;
        void *moved = order->pdata[other];

        order->pdata[other] = order->pdata[i - 1];
        order->pdata[i - 1] = moved;
    }
    for (int pass = 0; pass < 2 * PROBE_SIDES; pass++) {
        enum probe_side side = (enum probe_side)(pass % PROBE_SIDES);

        EACH_IN (struct scan_nic, nic, order)
            if (is_suspect(&nic->standing[side]) == (pass < PROBE_SIDES) && !nic->probes[side] &&
                !is_settled(nic, side, proof) && !scan_absence(scan, nic))
                pair(scan, nic, side);
    }
}

int scan_nics(struct scan *scan, struct error *err)
{
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    unsigned most = SCAN_NIC_ROUNDS, proof = count_standings(scan);
    int rc = 0;

    g_ptr_array_extend(order, scan->nics, NULL, NULL);
    while (!rc && scan->rounds < most) {
        plan_round(scan, order, proof);
        if (scan->round_start == scan->probes->len)
            break;
        qsort(scan->probes->pdata + scan->round_start, scan->probes->len - scan->round_start,
              sizeof(void *), by_sender);
        /* In a small fleet, the first few probes may all have met one bad NIC. */
        bool learns = scan->rounds < BROAD_ROUNDS || scan->probes->len < SAMPLE_PROBES;

        rc = scan_run_round(scan, &scan->within, learns ? &(size_t){ 0 } : NULL, err);
        if (scan->rounds == 1)
            leaves_drop_false(scan);
        EACH_IN (struct rail, rail, scan->rails)
            most = rail->unplaced > 2 ? SCAN_NIC_ROUNDS_UNPLACED : most;
        proof = count_standings(scan);
    }
    rc = nics_hear_alibis(scan, proof, rc, err);
    nics_blame(scan, proof);
    return rc;
}
