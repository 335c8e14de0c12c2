/*
 * All NICs of each leaf send to another leaf at once. This shows missing capacity that one flow
 * does not need: uplinks that are down, or a slow one under spraying. Our own flows collide here,
 * so no flow is judged, but only what a whole leaf carries.
 */
#include "primary/orchestrator/scan/uplinks.h"

#define EVEN 0.9       /* the slowest tenth of sprayed flows, against the fastest tenth */
#define LEAF_FLOWS 128 /* with fewer, the luck of the hash decides what a leaf carries */
#define NIC_FLOWS_MAX 64

struct transfer {
    struct leaf *leaves[PROBE_SIDES];
    size_t first, count; /* its probes */
    double share;        /* of its NICs' rates */
    bool counts, slow;
};

struct load {
    struct scan *scan;
    GArray *transfers;
    double usual_count;
    struct norm norm;
};

/* A leaf's `used` counts its transfers that were not slow. */
static void plan_rail(struct load *load, const struct rail *rail, unsigned number)
{
    struct scan *scan = load->scan;
    g_autoptr(GPtrArray) ring = ring_new();
    bool doubt = false;

    EACH_IN (struct leaf, leaf, rail->leaves) {
        guint before = ring->len;

        if (leaf->swept && leaf->mark == MARK_IN_ORDER)
            ring_add_leaf(ring, scan, leaf);
        doubt |= ring->len > before && (!leaf->used[PROBE_OUT] || !leaf->used[PROBE_IN]);
    }
    for (size_t i = 0; doubt && ring->len > 1 && i < ring->len; i++) {
        const GPtrArray *from = ring->pdata[i], *to = ring_partner(ring, i, number);
        struct transfer transfer = { { ((struct scan_nic *)from->pdata[0])->leaf,
                                       ((struct scan_nic *)to->pdata[0])->leaf },
                                     scan->probes->len,
                                     .count = MIN(from->len, to->len) };

        for (size_t n = 0; n < transfer.count; n++)
            scan_add_probe(scan, KIND_LOAD, from->pdata[n], to->pdata[n],
                           CLAMP(LEAF_FLOWS / transfer.count, SCAN_FEW_PORTS, NIC_FLOWS_MAX));
        g_array_append_val(load->transfers, transfer);
    }
}

/* With fewer NICs than is usual, each gets no less; with more, the leaf carries no less. */
static void add_up(const struct load *load, struct transfer *transfer)
{
    transfer->counts = true;
    for (size_t i = transfer->first; i < transfer->first + transfer->count; i++) {
        const struct probe *probe = load->scan->probes->pdata[i];

        transfer->counts &= probe_counts(probe);
        for (size_t n = 0; n < probe->answered; n++)
            transfer->share +=
                probe->flows[n].share / MIN((double)transfer->count, load->usual_count);
    }
}

/* Judges every transfer so far anew. */
static void take_round(struct load *load, size_t first)
{
    struct transfer *transfers = (struct transfer *)load->transfers->data;
    const struct peers *across = &load->scan->across.share; /* few leaves show no scatter */
    size_t count = load->transfers->len, usual = 0;
    g_autofree double *values = g_new(double, count);

    for (size_t i = 0; i < count; i++)
        values[i] = (double)transfers[i].count;
    if (!first)
        load->usual_count = peers_median(values, count, true);
    for (size_t i = 0; i < count; i++) {
        if (i >= first)
            add_up(load, &transfers[i]);
        if (transfers[i].counts && (double)transfers[i].count == load->usual_count)
            values[usual++] = transfers[i].share;
        transfers[i].leaves[PROBE_OUT]->used[PROBE_OUT] =
            transfers[i].leaves[PROBE_IN]->used[PROBE_IN] = 0;
    }
    load->norm.share = peers_of(
        values, usual, (struct peer_rule){ true, 0.7, across->limit / across->typical, 0 });
    for (size_t i = 0; i < count; i++) {
        transfers[i].slow =
            transfers[i].counts && peers_is_outlier(&load->norm.share, transfers[i].share);
        for (enum probe_side side = 0; side < PROBE_SIDES; side++)
            transfers[i].leaves[side]->used[side] += transfers[i].counts && !transfers[i].slow;
    }
}

static void judge_leaf(const struct load *load, struct leaf *leaf)
{
    struct scan *scan = load->scan;
    struct accusation accusation = { .noun = "leaf",
                                     .device = leaf->name,
                                     .norm = ARENA_NEW(struct norm, .share = load->norm.share),
                                     .of_capacity = true };
    size_t slow = 0;

    if (leaf->used[PROBE_OUT] && leaf->used[PROBE_IN])
        return;
    EACH_OF (struct transfer, transfer, load->transfers) {
        for (enum probe_side side = 0; side < PROBE_SIDES; side++) {
            if (transfer->leaves[side] != leaf || leaf->used[side] || !transfer->slow)
                continue;
            slow++;
            accusation.examples[0] =
                ((struct probe *)scan->probes->pdata[transfer->first])->ends[side];
            if (transfer->leaves[!side]->used[!side])
                tally_add(&accusation.tally, &(struct probe_flow){ .share = (float)transfer->share,
                                                                   .packets = 1,
                                                                   .defects = 1 << DEFECT_SLOW });
        }
    }
    if (accusation.tally.flows < SCAN_LOAD_ROUNDS - 1) {
        leaf->mark = slow ? MARK_UNSETTLED : leaf->mark;
        if (slow)
            scan_note_harm(scan, textf("%s carried less under load than other leaves, and no good "
                                       "partner could pin that on it",
                                       leaf->name));
        return;
    }
    leaf->mark = MARK_OUTLIER;
    accusation.extent = leaf->used[PROBE_IN]    ? " under load, towards the spines"
                        : leaf->used[PROBE_OUT] ? " under load, from the spines"
                                                : " under load";
    accusation.evidence =
        textf("With all its NICs at once, %zu transfers with good leaves reached %.0f%% of the "
              "NICs' rate, and the typical leaf's %.0f%%. Single flows showed nothing, so no one "
              "uplink can be named. Other traffic on its uplinks would look the same.",
              accusation.tally.flows, 100 * accusation.tally.share / (double)accusation.tally.flows,
              100 * load->norm.share.typical);
    accusation.remedy =
        "Compare the number, the speeds and the load of its uplinks with another leaf's.";
    APPEND(scan->accusations, accusation);
}

static bool is_even(const struct scan *scan, const struct transfer *transfer)
{
    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(double));

    for (size_t i = transfer->first; i < transfer->first + transfer->count; i++) {
        const struct probe *probe = scan->probes->pdata[i];

        for (size_t n = 0; n < probe->answered; n++)
            g_array_append_vals(shares, &(double){ probe->flows[n].share }, 1);
    }

    double *values = (double *)shares->data;
    double low =
        peers_of(values, shares->len, (struct peer_rule){ true, .bad_share = 0.1 }).typical;

    return low > EVEN * values[shares->len * 9 / 10];
}

static int judge_rails(const struct load *load, struct error *err)
{
    struct scan *scan = load->scan;
    g_autofree struct rail_load *loads = g_new0(struct rail_load, scan->rails->len);
    size_t count = 0;

    EACH_IN (struct rail, rail, scan->rails) {
        struct rail_load *best = &loads[count];

        EACH_OF (struct transfer, transfer, load->transfers) {
            const struct probe *probe = scan->probes->pdata[transfer->first];
            double nics = (double)transfer->count;
            double carried =
                transfer->share * MIN(nics, load->usual_count) / scan->within.share.typical;

            if (transfer->counts && transfer->leaves[PROBE_OUT]->rail == rail &&
                carried > best->carried)
                *best = (struct rail_load){ { probe->ends[PROBE_OUT], probe->ends[PROBE_IN] },
                                            nics,
                                            carried,
                                            .even = is_even(scan, transfer) };
        }
        count += best->carried > 0;
    }
    return scan_judge_capacity(scan, loads, count, err);
}

static const char *forbidden(const struct scan *scan)
{
    const struct limits_conf *limits = &scan->testbed->limits;

    EACH_IN (struct rail, rail, scan->rails)
        if (limits->rate_bps && limits->rate_bps < rail->speed_bps)
            return "limits.rate keeps the NICs from loading the uplinks";
    if (scan->across.share.limit <= scan->across.share.typical / 2 &&
        scan_rates_scatter(scan, &scan->across))
        return "even single flows scatter too widely in rate";
    return limits->fill_buffer
               ? NULL
               : "loading the uplinks fills their queues; set limits.fill_buffer=true to allow it";
}

int scan_load(struct scan *scan, struct error *err)
{
    g_autoptr(GArray) transfers = g_array_new(FALSE, FALSE, sizeof(struct transfer));
    struct load load = { .scan = scan, .transfers = transfers };
    bool swept = false;
    int rc = 0;

    EACH_IN (struct leaf, leaf, scan->leaves) {
        leaf->used[PROBE_OUT] = leaf->used[PROBE_IN] = 0;
        swept |= leaf->swept;
    }
    if (!swept)
        return 0;
    if (forbidden(scan)) {
        scan_note_key(scan, SCAN_CAPACITY_KEY, SURVEY_OPEN, forbidden(scan));
        return 0;
    }
    for (unsigned number = 0; !rc && number < SCAN_LOAD_ROUNDS; number++) {
        size_t first = transfers->len;

        EACH_IN (struct rail, rail, scan->rails)
            plan_rail(&load, rail, number);
        if (transfers->len > first && !(rc = scan_run_round(scan, NULL, NULL, err)))
            take_round(&load, first);
    }
    EACH_IN (struct leaf, leaf, scan->leaves)
        judge_leaf(&load, leaf);
    scan->loaded_share = load.norm.share.typical;
    return rc ? rc : judge_rails(&load, err);
}
