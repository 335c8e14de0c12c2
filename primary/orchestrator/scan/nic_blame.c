/* From the NICs' standing to accusations. Where NICs fail together, what they share is accused. */
#include "common/util/array.h"
#include "common/util/hostlist.h"
#include "common/util/text.h"
#include "primary/orchestrator/scan/nics.h"

#define LEAF_NICS_MIN 4
#define RAIL_NICS_MIN 3
#define TOGETHER_MIN 4 /* so many guilty NICs of one rail, with no known leaf, may share one */

struct blame {
    struct scan *scan;
    unsigned proof;
    GHashTable *probes; /* from a NIC that is not in order to its bad probes */
    GHashTable *named;  /* the NICs that an accusation covers */
};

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

static enum survey_mark mark_of(const struct blame *blame, const struct scan_nic *nic)
{
    const struct standing *out = &nic->standing[PROBE_OUT], *in = &nic->standing[PROBE_IN];

    if (scan_absence(blame->scan, nic))
        return MARK_UNJUDGED;
    if (standing_is_guilty(out, blame->proof) || standing_is_guilty(in, blame->proof))
        return MARK_OUTLIER;
    if (is_good_enough(out) && is_good_enough(in))
        return MARK_IN_ORDER;
    return out->bad || in->bad ? MARK_UNSETTLED : MARK_UNJUDGED;
}

static void gather(struct blame *blame)
{
    EACH_IN (struct probe, probe, blame->scan->probes) {
        if (!probe_counts(probe) || probe_outcome(probe) != OUTCOME_BAD)
            continue;
        for (enum probe_side side = 0; side < PROBE_SIDES; side++) {
            struct scan_nic *nic = probe->ends[side];

            if (nic->mark == MARK_IN_ORDER || standing_is_clear(&nic->standing[side]))
                continue;
            if (!g_hash_table_contains(blame->probes, nic))
                g_hash_table_insert(blame->probes, nic, g_ptr_array_new());
            g_ptr_array_add(g_hash_table_lookup(blame->probes, nic), probe);
        }
    }
}

/* One accusation of all these NICs. `near` says whether any probe stayed within a leaf. */
static struct accusation accuse(struct blame *blame, GPtrArray *nics, const char *noun,
                                const char *device, bool *near)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    struct accusation accusation = {
        .noun = noun, .device = device, .extent = "", .norm = &blame->scan->within
    };
    size_t flows = 0;

    *near = false;
    EACH_IN (struct scan_nic, nic, nics) {
        const GPtrArray *probes = g_hash_table_lookup(blame->probes, nic);

        g_hash_table_add(blame->named, nic);
        if (!probes)
            continue;
        if (!accusation.examples[1])
            accusation.examples[accusation.examples[0] != NULL] = nic;
        EACH_IN (struct probe, probe, probes) {
            if (!g_hash_table_add(seen, probe))
                continue;
            *near |= probe->kind == KIND_NEAR;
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
static bool is_worse(const struct blame *blame, const struct scan_nic *nic, enum defect usual)
{
    const GPtrArray *probes = g_hash_table_lookup(blame->probes, nic);
    size_t worse = 0;

    if (!probes || probes->len < LEAF_NICS_MIN)
        return false;
    EACH_IN (struct probe, probe, probes) {
        struct tally tally = { 0 };

        for (size_t i = 0; i < probe->count; i++)
            tally_add(&tally, &probe->flows[i]);
        worse += tally_defect(&tally) < MIN(usual, DEFECT_SLOW);
    }
    return worse == probes->len;
}

static void accuse_leaf(struct blame *blame, struct leaf *leaf)
{
    size_t guilty = 0, doubtful = 0, hosts = 0, last = SIZE_MAX;
    bool near;

    EACH_IN (struct scan_nic, nic, leaf->nics) {
        guilty += nic->mark == MARK_OUTLIER;
        doubtful += nic->mark == MARK_UNSETTLED;
        if (nic->mark == MARK_OUTLIER && nic->host != last) {
            hosts++;
            last = nic->host;
        }
    }
    leaf->accused = leaf_is_guilty(blame->scan, leaf, blame->proof) ||
                    (hosts >= LEAF_NICS_MIN && 2 * (guilty + doubtful) > leaf->nics->len);
    if (!leaf->accused)
        return;
    struct accusation accusation = accuse(blame, leaf->nics, "leaf", leaf->name, &near);

    accusation.evidence = textf(
        "%s They were among %zu of its %u NICs, and between those and good NICs of other leaves.",
        accusation.evidence, guilty + doubtful, leaf->nics->len);
    accusation.remedy =
        "Read the switch's drop and error counters, and compare its port speeds, buffers and QoS "
        "with another leaf's. Then scan again: its NICs and uplinks could not be judged.";
    APPEND(blame->scan->accusations, accusation);
    leaf->mark = MARK_OUTLIER;
    EACH_IN (struct scan_nic, nic, leaf->nics) {
        nic->mark =
            is_worse(blame, nic, tally_defect(&accusation.tally)) ? MARK_OUTLIER : MARK_UNJUDGED;
        if (nic->mark == MARK_OUTLIER)
            g_hash_table_remove(blame->named, nic);
    }
}

static GPtrArray *guilty_among(const struct blame *blame, void *const *nics, size_t count,
                               bool unplaced)
{
    GPtrArray *guilty = g_ptr_array_new();

    for (size_t i = 0; i < count; i++) {
        const struct scan_nic *nic = nics[i];

        if (nic->mark == MARK_OUTLIER && !g_hash_table_contains(blame->named, nic) &&
            (!unplaced || !nic->leaf))
            g_ptr_array_add(guilty, nics[i]);
    }
    return guilty;
}

static void accuse_host(struct blame *blame, size_t host)
{
    struct scan *scan = blame->scan;
    size_t first = scan->first_nic[host], count = scan->first_nic[host + 1] - first, judged = 0;
    g_autoptr(GPtrArray) guilty = guilty_among(blame, scan->nics->pdata + first, count, false);
    bool near;

    for (size_t i = first; i < first + count; i++)
        judged += ((struct scan_nic *)scan->nics->pdata[i])->mark != MARK_UNJUDGED;
    if (guilty->len < 2 || guilty->len < judged)
        return;
    struct accusation accusation =
        accuse(blame, guilty, "host", scan->testbed->hosts[host].name, &near);

    accusation.evidence = textf("%s All its %u NICs did so, with partners that did well otherwise.",
                                accusation.evidence, guilty->len);
    accusation.remedy =
        "Run `anytest doctor` there, and compare its PCIe links, IOMMU, BIOS, firmware and "
        "load with another host's.";
    APPEND(scan->accusations, accusation);
}

/* No NIC of it has done well, so none had a good partner; but other rails have. */
static void accuse_rail(struct blame *blame, const struct rail *rail)
{
    struct leaf *only = rail->leaves->len == 1 && !rail->unplaced ? rail->leaves->pdata[0] : NULL;
    size_t bad = 0;
    bool near;

    EACH_IN (struct scan_nic, nic, rail->nics) {
        if (nic->standing[PROBE_OUT].good || nic->standing[PROBE_IN].good)
            return;
        bad += nic->mark == MARK_UNSETTLED;
    }
    if (bad < RAIL_NICS_MIN || blame->scan->rails->len < 2 || !blame->scan->within.share.count)
        return;
    struct accusation accusation =
        accuse(blame, rail->nics, only ? "leaf" : "rail", only ? only->name : rail->name, &near);

    accusation.evidence = textf(
        "%s No two NICs of rail %s did well together, while other rails did. So it may also be "
        "those NICs, all alike.",
        accusation.evidence, rail->name);
    accusation.remedy =
        "Compare its switches' settings with another rail's, and its NICs' PCIe links and firmware "
        "with `anytest doctor`.";
    APPEND(blame->scan->accusations, accusation);
    EACH_IN (struct leaf, leaf, rail->leaves) {
        leaf->mark = MARK_OUTLIER;
        leaf->accused = true;
    }
}

static void accuse_unplaced(struct blame *blame, const struct rail *rail)
{
    g_autoptr(GPtrArray) guilty = guilty_among(blame, rail->nics->pdata, rail->nics->len, true);
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();
    bool near;

    if (guilty->len < TOGETHER_MIN)
        return;
    EACH_IN (struct scan_nic, nic, guilty)
        g_ptr_array_add(hosts, (void *)scan_host_name(blame->scan, nic));

    struct accusation accusation =
        accuse(blame, guilty, "group of NICs", textf("%s %s", hostlist_compress(hosts), rail->name),
               &near);

    accusation.evidence = textf(
        "%s So many NICs of one rail (%u) may share a bad switch, and their leaves are unknown.",
        accusation.evidence, guilty->len);
    accusation.remedy = "Find what these NICs share. With lldpd on the hosts, or `leaf` in the "
                        "testbed, a scan can tell.";
    APPEND(blame->scan->accusations, accusation);
}

static void accuse_nic(struct blame *blame, struct scan_nic *nic)
{
    g_autoptr(GPtrArray) alone = guilty_among(blame, (void *[]){ nic }, 1, false);
    bool near;

    if (!alone->len)
        return;
    struct accusation accusation =
        accuse(blame, alone, "NIC", scan_nic_name(blame->scan, nic), &near);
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
        near ? "" : " It had no partner under its own leaf, so the fault may be that leaf's.");
    accusation.remedy = textf("Check its cable and its port on %s, then its PCIe link and firmware "
                              "with `anytest doctor`.",
                              nic->leaf ? nic->leaf->name : "the switch");
    APPEND(blame->scan->accusations, accusation);
}

static void note_the_rest(const struct blame *blame)
{
    struct scan *scan = blame->scan;
    const struct scan_nic *first = NULL;
    size_t unsettled = 0;

    EACH_IN (struct scan_nic, nic, scan->nics) {
        if (g_hash_table_contains(blame->named, nic))
            continue;
        if (nic->mark == MARK_UNSETTLED && !unsettled++)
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
    g_autoptr(GHashTable) probes =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);
    struct blame blame = { scan, proof, probes, named };

    EACH_IN (struct scan_nic, nic, scan->nics)
        nic->mark = mark_of(&blame, nic);
    gather(&blame);
    EACH_IN (struct leaf, leaf, scan->leaves)
        accuse_leaf(&blame, leaf);
    for (size_t host = 0; host < scan->testbed->host_count; host++)
        accuse_host(&blame, host);
    EACH_IN (struct rail, rail, scan->rails) {
        accuse_rail(&blame, rail);
        accuse_unplaced(&blame, rail);
    }
    EACH_IN (struct scan_nic, nic, scan->nics)
        accuse_nic(&blame, nic);
    note_the_rest(&blame);
}
