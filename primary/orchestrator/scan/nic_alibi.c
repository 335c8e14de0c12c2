/*
 * A NIC that failed only with partners that may lie under other leaves can be innocent: our own
 * flows may have collided on an uplink, or its leaf or all paths from there may be bad. Probes that
 * run alone in the fleet exclude all that, or the NIC is not accused.
 */
#include <math.h>

#include "common/util/array.h"
#include "common/util/hostlist.h"
#include "primary/orchestrator/scan/nics.h"

#define EXAMINED_MAX 8 /* NICs of one rail */
#define REPEATED_PAIRS 2
#define MATE_ROUNDS 8U
#define NEIGHBOURS 4U /* in the hosts' order, which mostly is that of the racks */
#define STRANGERS 64U /* tried where it is not, if the scan has not yet reached this round: */
#define LAST_SEARCH_ROUND 200U
#define SPINE_NS 1e3 /* two more links and switches each way add more to a round trip */

struct hearing {
    struct scan *scan;
    const struct rail *rail;
    unsigned proof;
    GHashTable *convicted; /* the hosts of NICs that were, on earlier rails */
    size_t suspects;
    GPtrArray *confirmed; /* NICs that do badly even when nothing else is sent */
    bool with_suspect;    /* one of them did so only with another suspect */
    int rc;
    struct error *err;
};

static bool is_guilty(const struct hearing *hearing, const struct scan_nic *nic,
                      enum probe_side side)
{
    return standing_is_guilty(&nic->standing[side], hearing->proof);
}

static bool crosses(const struct probe *probe)
{
    const struct leaf *from = probe->ends[PROBE_OUT]->leaf, *to = probe->ends[PROBE_IN]->leaf;

    for (size_t i = 0; i < probe->answered; i++)
        if (probe->flows[i].hop)
            return true;
    return from && to && from != to;
}

static bool came_out(const struct probe *probe, enum outcome outcome)
{
    return probe->whole && probe_outcome(probe) == outcome;
}

static struct probe *add_probe(struct hearing *hearing, struct scan_nic *from, struct scan_nic *to)
{
    struct probe *probe = scan_add_probe(hearing->scan, KIND_FAR, from, to, 2 * SCAN_FEW_PORTS);

    probe->set_aside = true;
    return probe;
}

static void run_round(struct hearing *hearing)
{
    hearing->rc = scan_run_round(hearing->scan, &hearing->scan->within, NULL, hearing->err);
}

static const struct probe *run_alone(struct hearing *hearing, struct scan_nic *from,
                                     struct scan_nic *to)
{
    struct probe *probe = add_probe(hearing, from, to);

    probe->traced = !from->leaf || !to->leaf;
    run_round(hearing);
    return probe;
}

/* Whether a bad probe is so again and again while nothing else is sent. */
static bool fails_alone(struct hearing *hearing, const struct probe *probe)
{
    for (unsigned tries = 0; probe && !hearing->rc && came_out(probe, OUTCOME_BAD); tries++) {
        if (tries == SCAN_TRIES)
            return true;
        probe = run_alone(hearing, probe->ends[PROBE_OUT], probe->ends[PROBE_IN]);
    }
    return false;
}

/* Infinite if its writes were all dead or late, and so say nothing of its way. */
static double least_rtt_ns(const struct probe *probe)
{
    double least_ns = INFINITY;

    for (size_t i = 0; i < probe->answered; i++)
        if (probe->flows[i].rtt_ns > 0 && !(probe->flows[i].defects >> DEFECT_LATE & 1))
            least_ns = fmin(least_ns, probe->flows[i].rtt_ns);
    return least_ns;
}

/* A spine need not answer traces, so no good probe of the rail may have a shorter way either. */
static bool stays_in_leaf(const struct hearing *hearing, const struct probe *probe)
{
    double own_ns = least_rtt_ns(probe);

    EACH_IN (struct probe, other, hearing->scan->probes)
        if (other->ends[PROBE_OUT]->rail == hearing->rail && came_out(other, OUTCOME_GOOD) &&
            isfinite(own_ns) && least_rtt_ns(other) + SPINE_NS < own_ns)
            return false;
    return !crosses(probe);
}

/* A probe within the NIC's leaf, with one of the nearest NICs that have done well, or have not. */
static const struct probe *probe_in_leaf(struct hearing *hearing, struct scan_nic *nic,
                                         enum probe_side side, bool with_good, unsigned tries)
{
    GPtrArray *nics = hearing->rail->nics;
    guint own = 0;

    g_ptr_array_find(nics, nic, &own);
    for (guint step = 2; step < 2 * nics->len && tries && !hearing->rc; step++) {
        guint index = step % 2 ? own + step / 2 : own - step / 2;
        struct scan_nic *other = index < nics->len ? nics->pdata[index] : NULL;

        if (!other || other->host == nic->host ||
            (nic->leaf && other->leaf && other->leaf != nic->leaf) ||
            scan_absence(hearing->scan, other) ||
            standing_is_trusted(&other->standing[!side]) != with_good)
            continue;
        const struct probe *probe =
            side == PROBE_OUT ? run_alone(hearing, nic, other) : run_alone(hearing, other, nic);

        if ((nic->leaf && other->leaf) || stays_in_leaf(hearing, probe))
            return probe;
        tries--;
    }
    return NULL;
}

/* Its own port is too slow, or a NIC of another rail does well by way of its leaf and a spine. */
static bool path_is_cleared(const struct hearing *hearing, const struct scan_nic *nic,
                            enum probe_side side)
{
    EACH_IN (struct probe, probe, hearing->scan->probes)
        if (nic->leaf && probe->ends[side]->leaf == nic->leaf && probe->ends[side] != nic &&
            came_out(probe, OUTCOME_GOOD) && crosses(probe))
            return true;
    return (double)nic->speed_bps < scan_expected_bps(hearing->scan, nic->standing[side].witness);
}

static bool is_confirmed(struct hearing *hearing, struct scan_nic *nic)
{
    enum probe_side side = is_guilty(hearing, nic, PROBE_OUT) ? PROBE_OUT : PROBE_IN;
    const struct probe *probe = nic->standing[side].witness;

    if (g_hash_table_contains(hearing->convicted, scan_host_name(hearing->scan, nic)) ||
        path_is_cleared(hearing, nic, side))
        return fails_alone(hearing, probe);
    if ((probe = probe_in_leaf(hearing, nic, side, true, NEIGHBOURS)))
        return fails_alone(hearing, probe);
    /* Suspects that fail one another prove nothing, unless they are enough to make a group. */
    if (hearing->suspects >= TOGETHER_MIN &&
        (probe = probe_in_leaf(hearing, nic, side, false, NEIGHBOURS))) {
        bool fails = fails_alone(hearing, probe);

        hearing->with_suspect |= fails;
        return fails;
    }
    return hearing->scan->rounds < LAST_SEARCH_ROUND &&
           fails_alone(hearing, probe_in_leaf(hearing, nic, side, true, STRANGERS));
}

/* Once the first few are all confirmed, they stand for the group that they are accused with. */
static void confirm(struct hearing *hearing)
{
    size_t examined = 0;

    EACH_IN (struct scan_nic, nic, hearing->rail->nics) {
        if (!nic->unproven)
            continue;
        if ((examined >= TOGETHER_MIN && examined == hearing->confirmed->len && !nic->leaf) ||
            (examined < EXAMINED_MAX && is_confirmed(hearing, nic)))
            g_ptr_array_add(hearing->confirmed, nic);
        examined++;
    }
}

static bool one_has_done_well(const struct hearing *hearing)
{
    EACH_IN (struct scan_nic, nic, hearing->confirmed)
        for (enum probe_side side = 0; side < PROBE_SIDES; side++)
            if (is_guilty(hearing, nic, side) && nic->standing[side].good)
                return true;
    return false;
}

/* Whether two NICs that each do well with others do badly together. */
static bool good_nics_fail(struct hearing *hearing)
{
    unsigned pairs = 0;

    for (size_t i = hearing->scan->probes->len; i-- && pairs < REPEATED_PAIRS;) {
        const struct probe *probe = hearing->scan->probes->pdata[i];
        bool fits = probe->kind == KIND_FAR && probe_counts(probe) &&
                    probe->ends[PROBE_OUT]->rail == hearing->rail && came_out(probe, OUTCOME_BAD);

        for (enum probe_side side = 0; side < PROBE_SIDES; side++)
            fits &= probe->ends[side]->standing[side].good &&
                    !is_guilty(hearing, probe->ends[side], side);
        pairs += fits;
        if (fits && fails_alone(hearing, probe))
            return true;
    }
    return false;
}

static bool is_charged(const struct hearing *hearing, const struct scan_nic *nic,
                       enum probe_side side)
{
    return is_guilty(hearing, nic, side) && g_ptr_array_find(hearing->confirmed, nic, NULL);
}

/* NICs in doubt may share a leaf, within which they do well. Neighbours by name are likeliest. */
static bool one_finds_a_mate(struct hearing *hearing)
{
    const GPtrArray *probes = hearing->scan->probes;
    g_autoptr(GPtrArray) doubtful = g_ptr_array_new();

    EACH_IN (struct scan_nic, nic, hearing->rail->nics)
        if (!nic->leaf && !scan_absence(hearing->scan, nic) &&
            !(standing_is_clear(&nic->standing[PROBE_OUT]) &&
              standing_is_clear(&nic->standing[PROBE_IN])))
            g_ptr_array_add(doubtful, nic);
    size_t count = doubtful->len, pair = count; /* pair / count is how far apart its ends are */

    for (unsigned round = 0; !hearing->rc && round < MATE_ROUNDS; round++) {
        size_t first = probes->len;

        for (; pair < count * count && probes->len - first < rail_room(hearing->rail); pair++) {
            struct scan_nic *from = doubtful->pdata[pair % count];
            struct scan_nic *to = doubtful->pdata[(pair + pair / count) % count];

            if (from->probes[PROBE_OUT] || to->probes[PROBE_IN])
                break;
            if (from->host != to->host &&
                (is_charged(hearing, from, PROBE_OUT) || is_charged(hearing, to, PROBE_IN)))
                add_probe(hearing, from, to);
        }
        run_round(hearing);
        for (size_t i = first; i < probes->len; i++)
            if (came_out(probes->pdata[i], OUTCOME_GOOD))
                return true;
    }
    return false;
}

/* Whether what they share, or the path between leaves, may explain those that were confirmed. */
static bool have_alibi(struct hearing *hearing)
{
    return (hearing->with_suspect && hearing->confirmed->len < TOGETHER_MIN) ||
           one_has_done_well(hearing) || good_nics_fail(hearing) || one_finds_a_mate(hearing);
}

static void hear_rail(struct hearing *hearing)
{
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();

    confirm(hearing);
    if (hearing->confirmed->len && !have_alibi(hearing) && !hearing->rc)
        EACH_IN (struct scan_nic, nic, hearing->confirmed) {
            nic->unproven = false;
            g_hash_table_add(hearing->convicted, (void *)scan_host_name(hearing->scan, nic));
        }
    EACH_IN (struct scan_nic, nic, hearing->rail->nics)
        if (nic->unproven)
            g_ptr_array_add(hosts, (void *)scan_host_name(hearing->scan, nic));
    if (hosts->len && !hearing->rc)
        scan_note_harm(
            hearing->scan,
            textf("%s did badly on rail %s, but nothing tells a bad NIC there from a bad "
                  "leaf, uplink or spine; that takes a good host that is known to share "
                  "the leaf",
                  hostlist_compress(hosts), hearing->rail->name));
}

/* One bad probe within its leaf may have met a busy host. */
static bool needs_hearing(const struct hearing *hearing, const struct scan_nic *nic)
{
    return (is_guilty(hearing, nic, PROBE_OUT) || is_guilty(hearing, nic, PROBE_IN)) &&
           MAX(nic->standing[PROBE_OUT].near_lead, nic->standing[PROBE_IN].near_lead) < 2 &&
           !(nic->leaf && leaf_is_guilty(hearing->scan, nic->leaf, hearing->proof)) &&
           !scan_absence(hearing->scan, nic);
}

int nics_hear_alibis(struct scan *scan, unsigned proof, int rc, struct error *err)
{
    g_autoptr(GHashTable) convicted = g_hash_table_new(g_str_hash, g_str_equal);

    EACH_IN (struct rail, rail, scan->rails) {
        g_autoptr(GPtrArray) confirmed = g_ptr_array_new();
        struct hearing hearing = { scan,     rail,      proof, convicted, .confirmed = confirmed,
                                   .rc = rc, .err = err };

        EACH_IN (struct scan_nic, nic, rail->nics) {
            nic->unproven = needs_hearing(&hearing, nic);
            hearing.suspects += nic->unproven;
        }
        hear_rail(&hearing);
        rc = hearing.rc;
    }
    return rc;
}
