/* From the NICs' standing to accusations. Where NICs fail together, what they share is accused. */
#include "common/util/array.h"
#include "common/util/hostlist.h"
#include "common/util/text.h"
#include "primary/orchestrator/scan/nics.h"

#define LEAF_NICS_MIN 4
#define RAIL_NICS_MIN 3

bool leaf_is_guilty(const struct scan *scan, const struct leaf *leaf, unsigned proof)
{
    unsigned nics = 0, failing = 0, against = 0;
    const struct scan_nic *first = leaf->nics->len ? leaf->nics->pdata[0] : NULL;
    bool two_hosts = false;

    EACH_IN (struct scan_nic, nic, leaf->nics) {
        unsigned own = nic->standing[PROBE_OUT].against + nic->standing[PROBE_IN].against;

        if (nic->standing[PROBE_OUT].good || nic->standing[PROBE_IN].good)
            return false;
        nics += !scan_absence(scan, nic);
        failing += own > 0;
        two_hosts |= first && nic->host != first->host;
        against += own;
    }
    return two_hosts && failing >= MIN(nics, LEAF_NICS_MIN) && against >= 2 * proof;
}

/* Where rounds or partners ran out, one good probe with nothing against it is enough. */
static bool is_good_enough(const struct standing *standing)
{
    return standing_is_clear(standing) || (standing->good && !standing->against);
}

static enum survey_mark mark_of(const struct scan *scan, const struct scan_nic *nic, unsigned proof)
{
    const struct standing *out = &nic->standing[PROBE_OUT], *in = &nic->standing[PROBE_IN];

    if (scan_absence(scan, nic))
        return MARK_UNJUDGED;
    if (standing_is_guilty(out, proof) || standing_is_guilty(in, proof))
        return nic->unproven ? MARK_UNSETTLED : MARK_OUTLIER;
    if (is_good_enough(out) && is_good_enough(in))
        return MARK_IN_ORDER;
    return out->bad || in->bad ? MARK_UNSETTLED : MARK_UNJUDGED;
}

static void gather_bad_probes(struct scan *scan)
{
    EACH_IN (struct scan_nic, nic, scan->nics)
        nic->bad_probes = g_ptr_array_new();
    EACH_IN (struct probe, probe, scan->probes) {
        if (!probe_counts(probe) || probe_outcome(probe) != OUTCOME_BAD)
            continue;
        for (enum probe_side side = 0; side < PROBE_SIDES; side++) {
            struct scan_nic *nic = probe->ends[side];

            if (nic->mark != MARK_IN_ORDER && !standing_is_clear(&nic->standing[side]))
                g_ptr_array_add(nic->bad_probes, probe);
        }
    }
}

/* One accusation of all these NICs. */
static struct accusation accuse(struct scan *scan, GPtrArray *nics, const char *noun,
                                const char *device)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    struct accusation accusation = {
        .noun = noun, .device = device, .extent = "", .norm = &scan->within
    };
    size_t flows = 0;

    EACH_IN (struct scan_nic, nic, nics) {
        nic->named = true;
        if (!nic->bad_probes->len)
            continue;
        if (!accusation.examples[1])
            accusation.examples[accusation.examples[0] != NULL] = nic;
        EACH_IN (struct probe, probe, nic->bad_probes) {
            if (!g_hash_table_add(seen, probe))
                continue;
            flows += probe->count;
            for (size_t i = 0; i < probe->count; i++)
                tally_add(&accusation.tally, &probe->flows[i]);
        }
    }
    accusation.evidence =
        textf("%zu of %zu flows in %u probes %s.", accusation.tally.flows, flows,
              g_hash_table_size(seen), tally_figures(&accusation.tally, accusation.norm));
    if (nics->len == 1 && 5 * accusation.tally.flows < 4 * flows)
        accusation.extent = " on some source ports";
    return accusation;
}

/* Under a bad leaf, a NIC is accused too only if each of its probes was worse than the leaf's. */
static bool is_worse(const struct scan_nic *nic, enum defect usual)
{
    size_t worse = 0;

    EACH_IN (struct probe, probe, nic->bad_probes) {
        struct tally tally = { 0 };

        for (size_t i = 0; i < probe->count; i++)
            tally_add(&tally, &probe->flows[i]);
        worse += tally_defect(&tally) < MIN(usual, DEFECT_SLOW);
    }
    return worse >= LEAF_NICS_MIN && worse == nic->bad_probes->len;
}

static void accuse_leaf(struct scan *scan, struct leaf *leaf, unsigned proof)
{
    size_t guilty = 0, doubtful = 0, hosts = 0, last = SIZE_MAX;

    EACH_IN (struct scan_nic, nic, leaf->nics) {
        guilty += nic->mark == MARK_OUTLIER;
        doubtful += nic->mark == MARK_UNSETTLED;
        if (nic->mark == MARK_OUTLIER && nic->host != last) {
            hosts++;
            last = nic->host;
        }
    }
    leaf->accused = leaf_is_guilty(scan, leaf, proof) ||
                    (hosts >= LEAF_NICS_MIN && 2 * (guilty + doubtful) > leaf->nics->len);
    if (!leaf->accused)
        return;
    struct accusation accusation = accuse(scan, leaf->nics, "leaf", leaf->name);

    accusation.evidence = textf(
        "%s They were among %zu of its %u NICs, and between those and good NICs of other leaves.",
        accusation.evidence, guilty + doubtful, leaf->nics->len);
    accusation.remedy =
        "Read the switch's drop and error counters, and compare its port speeds, buffers and QoS "
        "with another leaf's. Then scan again: its NICs and uplinks could not be judged.";
    APPEND(scan->accusations, accusation);
    leaf->mark = MARK_OUTLIER;
    EACH_IN (struct scan_nic, nic, leaf->nics) {
        nic->mark = is_worse(nic, tally_defect(&accusation.tally)) ? MARK_OUTLIER : MARK_UNJUDGED;
        nic->named = nic->mark != MARK_OUTLIER;
    }
}

static GPtrArray *guilty_among(void *const *nics, size_t count, bool unplaced)
{
    GPtrArray *guilty = g_ptr_array_new();

    for (size_t i = 0; i < count; i++) {
        const struct scan_nic *nic = nics[i];

        if (nic->mark == MARK_OUTLIER && !nic->named && (!unplaced || !nic->leaf))
            g_ptr_array_add(guilty, nics[i]);
    }
    return guilty;
}

static void accuse_host(struct scan *scan, size_t host)
{
    size_t first = scan->first_nic[host], count = scan->first_nic[host + 1] - first, judged = 0;
    g_autoptr(GPtrArray) guilty = guilty_among(scan->nics->pdata + first, count, false);

    for (size_t i = first; i < first + count; i++)
        judged += ((struct scan_nic *)scan->nics->pdata[i])->mark != MARK_UNJUDGED;
    if (guilty->len < 2 || guilty->len < judged)
        return;
    struct accusation accusation = accuse(scan, guilty, "host", scan->testbed->hosts[host].name);

    accusation.evidence = textf("%s All its %u NICs did so, with partners that did well otherwise.",
                                accusation.evidence, guilty->len);
    accusation.remedy =
        "Run `anytest doctor` there, and compare its PCIe links, IOMMU, BIOS, firmware and "
        "load with another host's.";
    APPEND(scan->accusations, accusation);
}

/* No NIC of it has done well, so none had a good partner; but other rails have. */
static void accuse_rail(struct scan *scan, const struct rail *rail)
{
    struct leaf *only = rail->leaves->len == 1 && !rail->unplaced ? rail->leaves->pdata[0] : NULL;
    size_t bad = 0;

    EACH_IN (struct scan_nic, nic, rail->nics) {
        if (nic->standing[PROBE_OUT].good || nic->standing[PROBE_IN].good)
            return;
        bad += nic->mark == MARK_UNSETTLED;
    }
    if (bad < RAIL_NICS_MIN || scan->rails->len < 2 || !scan->within.share.count)
        return;
    struct accusation accusation =
        accuse(scan, rail->nics, only ? "leaf" : "rail", only ? only->name : rail->name);

    accusation.evidence = textf(
        "%s No two NICs of rail %s did well together, while other rails did. So it may also be "
        "those NICs, all alike.",
        accusation.evidence, rail->name);
    accusation.remedy =
        "Compare its switches' settings with another rail's, and its NICs' PCIe links and firmware "
        "with `anytest doctor`.";
    APPEND(scan->accusations, accusation);
    EACH_IN (struct leaf, leaf, rail->leaves) {
        leaf->mark = MARK_OUTLIER;
        leaf->accused = true;
    }
}

static void accuse_unplaced(struct scan *scan, const struct rail *rail)
{
    g_autoptr(GPtrArray) guilty = guilty_among(rail->nics->pdata, rail->nics->len, true);
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();

    if (guilty->len < TOGETHER_MIN)
        return;
    EACH_IN (struct scan_nic, nic, guilty)
        g_ptr_array_add(hosts, (void *)scan_host_name(scan, nic));

    struct accusation accusation =
        accuse(scan, guilty, "group of NICs", textf("%s %s", hostlist_compress(hosts), rail->name));

    accusation.evidence = textf(
        "%s So many NICs of one rail (%u) may share a bad switch, and their leaves are unknown.",
        accusation.evidence, guilty->len);
    accusation.remedy = "Find what these NICs share. With lldpd on the hosts, or `leaf` in the "
                        "testbed, a scan can tell.";
    APPEND(scan->accusations, accusation);
}

static void accuse_nic(struct scan *scan, struct scan_nic *nic)
{
    g_autoptr(GPtrArray) alone = guilty_among((void *[]){ nic }, 1, false);

    if (!alone->len)
        return;
    struct accusation accusation = accuse(scan, alone, "NIC", scan_nic_name(scan, nic));
    const char *bond = *accusation.extent ? " If it is a bond, one member may be bad." : "";

    for (enum probe_side side = 0; side < PROBE_SIDES; side++)
        if (standing_is_clear(&nic->standing[!side]))
            accusation.extent =
                textf("%s as a %s", accusation.extent, side == PROBE_OUT ? "sender" : "receiver");
    accusation.evidence = textf(
        "%s %s%s%s%s", accusation.evidence,
        nic->leaf && nic->leaf->accused ? "The other NICs of its bad leaf did better."
                                        : "Its partners did well otherwise.",
        bond,
        nic->speed_bps < nic->expected_bps ? textf(" Its port is up at %s, and its rail's at %s.",
                                                   quantity((double)nic->speed_bps, "bit/s"),
                                                   quantity((double)nic->expected_bps, "bit/s"))
                                           : "",
        nic->leaf ? ""
                  : " Its leaf is unknown. A partner that showed no sign of a spine was taken to "
                    "share it; if none does, the fault may lie in that leaf or on the way to it.");
    accusation.remedy = textf("Check its cable and its port on %s, then its PCIe link and firmware "
                              "with `anytest doctor`.",
                              nic->leaf ? nic->leaf->name : "the switch");
    APPEND(scan->accusations, accusation);
}

static void note_the_rest(struct scan *scan)
{
    const struct scan_nic *first = NULL;
    size_t unsettled = 0;

    EACH_IN (struct scan_nic, nic, scan->nics) {
        if (nic->named)
            continue;
        if (nic->mark == MARK_UNSETTLED && !nic->unproven && !unsettled++)
            first = nic;
        if (nic->mark == MARK_UNJUDGED && !scan_absence(scan, nic))
            nic->skipped = "it was not probed both ways";
    }
    if (first)
        scan_note_harm(scan, textf("%s%s had bad flows that no good partner could pin on one end",
                                   scan_nic_name(scan, first),
                                   unsettled > 1 ? textf(" and %zu more", unsettled - 1) : ""));
}

void nics_blame(struct scan *scan, unsigned proof)
{
    EACH_IN (struct scan_nic, nic, scan->nics)
        nic->mark = mark_of(scan, nic, proof);
    gather_bad_probes(scan);
    EACH_IN (struct leaf, leaf, scan->leaves)
        accuse_leaf(scan, leaf, proof);
    for (size_t host = 0; host < scan->testbed->host_count; host++)
        accuse_host(scan, host);
    EACH_IN (struct rail, rail, scan->rails) {
        accuse_rail(scan, rail);
        accuse_unplaced(scan, rail);
    }
    EACH_IN (struct scan_nic, nic, scan->nics)
        accuse_nic(scan, nic);
    note_the_rest(scan);
    EACH_IN (struct scan_nic, nic, scan->nics)
        g_clear_pointer(&nic->bad_probes, g_ptr_array_unref);
}
