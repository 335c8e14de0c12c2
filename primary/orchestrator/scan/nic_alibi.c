/*
 * A NIC that failed only with partners that may lie under other leaves can be innocent: our own
 * flows may have collided on an uplink, or all paths between its leaf and theirs may be bad. Probes
 * that run alone in the fleet exclude both, or the NIC is not accused.
 */
#include "common/util/array.h"
#include "common/util/hostlist.h"
#include "primary/orchestrator/scan/nics.h"

#define EXAMINED_MAX 8 /* NICs of one rail */
#define REPEATED_PAIRS 2
#define MATE_ROUNDS 8U
#define CONTROLS 6U

struct hearing {
    struct scan *scan;
    const struct rail *rail;
    unsigned proof;
    GPtrArray *confirmed; /* NICs that do badly even when nothing else is sent */
    bool crossed;         /* one of them was seen to do so between two leaves */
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

/* The last of its repeats if each was bad, or else NULL. */
static const struct probe *repeat_alone(struct hearing *hearing, const struct probe *probe)
{
    for (unsigned tries = 0; probe && tries < SCAN_TRIES; tries++) {
        if (hearing->rc)
            return NULL;
        probe = run_alone(hearing, probe->ends[PROBE_OUT], probe->ends[PROBE_IN]);
        probe = came_out(probe, OUTCOME_BAD) ? probe : NULL;
    }
    return probe;
}

static bool is_confirmed(struct hearing *hearing, const struct scan_nic *nic)
{
    for (enum probe_side side = 0; side < PROBE_SIDES; side++) {
        const struct probe *repeat = is_guilty(hearing, nic, side)
                                         ? repeat_alone(hearing, nic->standing[side].witness)
                                         : NULL;

        if (repeat) {
            hearing->crossed |= crosses(repeat);
            return true;
        }
    }
    return false;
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
        if (fits && repeat_alone(hearing, probe))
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

/* Whether any flow of the rail does well from one leaf to another. */
static bool others_cross(struct hearing *hearing)
{
    g_autoptr(GPtrArray) good = g_ptr_array_new();
    struct scan_nic *from = NULL;

    EACH_IN (struct probe, probe, hearing->scan->probes)
        if (probe->ends[PROBE_OUT]->rail == hearing->rail && came_out(probe, OUTCOME_GOOD) &&
            crosses(probe))
            return true;
    EACH_IN (struct scan_nic, nic, hearing->rail->nics) {
        if (scan_absence(hearing->scan, nic))
            continue;
        if (!from && nic->standing[PROBE_OUT].good && nic->standing[PROBE_IN].good)
            from = nic;
        else if (from && nic->standing[PROBE_IN].good && nic->host != from->host &&
                 (!nic->leaf || nic->leaf != from->leaf))
            g_ptr_array_add(good, nic);
    }
    for (size_t count = MIN(good->len, CONTROLS), n = count; from && !hearing->rc && n; n--) {
        const struct probe *probe =
            run_alone(hearing, from, good->pdata[n * good->len / count - 1]);

        if (came_out(probe, OUTCOME_GOOD) && crosses(probe))
            return true;
    }
    return false;
}

/* Why the path between leaves may be at fault, or NULL. */
static const char *alibi(struct hearing *hearing)
{
    if (one_has_done_well(hearing) || good_nics_fail(hearing) || one_finds_a_mate(hearing))
        return "NICs there do well with some partners and badly with others";
    if (hearing->crossed && !others_cross(hearing))
        return "no flow there was seen to do well between two leaves";
    return NULL;
}

static void hear_rail(struct hearing *hearing)
{
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();

    confirm(hearing);

    const char *why = hearing->confirmed->len ? alibi(hearing) : NULL;

    if (hearing->rc)
        return;
    EACH_IN (struct scan_nic, nic, hearing->confirmed) {
        nic->unproven = why;
        g_ptr_array_add(hosts, (void *)scan_host_name(hearing->scan, nic));
    }
    if (why)
        scan_note_harm(hearing->scan,
                       textf("%s did badly on rail %s, but %s, so an uplink or a spine may be the "
                             "cause",
                             hostlist_compress(hosts), hearing->rail->name, why));
}

int nics_hear_alibis(struct scan *scan, unsigned proof, int rc, struct error *err)
{
    EACH_IN (struct rail, rail, scan->rails) {
        g_autoptr(GPtrArray) confirmed = g_ptr_array_new();
        struct hearing hearing = { scan, rail, proof, confirmed, .rc = rc, .err = err };

        EACH_IN (struct scan_nic, nic, rail->nics)
            nic->unproven =
                (is_guilty(&hearing, nic, PROBE_OUT) || is_guilty(&hearing, nic, PROBE_IN)) &&
                !nic->failed_near && !scan_absence(scan, nic);
        hear_rail(&hearing);
        rc = hearing.rc;
    }
    return rc;
}
