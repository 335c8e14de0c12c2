/*
 * Each leaf sends to another of its rail from one source port after another, so that the hash
 * takes each uplink many times. One of our flows leaves a leaf at a time, and one enters it, so
 * they cannot collide on an uplink. A port that is bad is tried again, traced, among far fewer
 * flows.
 */
#include "primary/orchestrator/scan/uplinks.h"

#define UPLINKS_KEY "path.uplinks"

static void free_sweep(void *sweep)
{
    g_array_unref(((struct sweep *)sweep)->bad);
    g_free(sweep);
}

void ring_add_leaf(GPtrArray *ring, const struct scan *scan, const struct leaf *leaf)
{
    g_autoptr(GPtrArray) nics = g_ptr_array_new();

    EACH_IN (struct scan_nic, nic, leaf->nics)
        if (nic->rail == leaf->rail && nic->mark == MARK_IN_ORDER && !leaf->accused &&
            !scan_absence(scan, nic))
            g_ptr_array_add(nics, nic);
    if (nics->len)
        g_ptr_array_add(ring, g_steal_pointer(&nics));
}

/* Each sweep has other NICs and, where there are enough, other leaves. */
static void plan_rail(struct scan *scan, const struct rail *rail, unsigned number,
                      GPtrArray *sweeps)
{
    g_autoptr(GPtrArray) ring = ring_new();

    EACH_IN (struct leaf, leaf, rail->leaves)
        ring_add_leaf(ring, scan, leaf);
    for (size_t i = 0; ring->len > 1 && i < ring->len; i++) {
        const GPtrArray *from = ring->pdata[i], *to = ring_partner(ring, i, number);
        struct sweep sweep = { scan_add_probe(scan, KIND_SWEEP, from->pdata[number % from->len],
                                              to->pdata[(number + SCAN_SWEEPS) % to->len],
                                              scan->testbed->scan.ports / SCAN_SWEEPS),
                               .bad = g_array_new(FALSE, FALSE, sizeof(struct bad_port)) };

        g_ptr_array_add(sweeps, g_memdup2(&sweep, sizeof(sweep)));
    }
}

static bool loses(const struct probe_flow *flow)
{
    return flow->defects & (1 << DEFECT_DEAD | 1 << DEFECT_LOSS);
}

static void take_first_try(struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->probe->answered; i++) {
        struct bad_port port = { sweep->probe->flows[i], .tries = 1,
                                 .lossy_tries = loses(&sweep->probe->flows[i]) };

        if (port.flow.defects)
            g_array_append_val(sweep->bad, port);
    }
}

static void plan_retry(struct scan *scan, struct sweep *sweep, unsigned tries)
{
    size_t count = 0;

    EACH_BAD (port, sweep)
        count += port->tries == tries;
    sweep->retry = count ? scan_add_probe(scan, KIND_RETRY, sweep->probe->ends[PROBE_OUT],
                                          sweep->probe->ends[PROBE_IN], count)
                         : NULL;
    count = 0;
    EACH_BAD (port, sweep)
        if (sweep->retry && port->tries == tries)
            sweep->retry->flows[count++].port = port->flow.port;
}

static void take_retry(struct sweep *sweep, unsigned tries)
{
    size_t next = 0;

    EACH_BAD (port, sweep) {
        if (port->tries != tries || next == sweep->retry->answered)
            continue;
        const struct probe_flow *flow = &sweep->retry->flows[next++];
        const char *hop = port->flow.hop;

        if (!flow->defects)
            continue;
        port->lossy_tries += port->lossy_tries == port->tries && loses(flow);
        port->tries++;
        port->flow = *flow;
        port->hops_differ |= hop && flow->hop && hop != flow->hop;
        port->flow.hop = port->hops_differ ? NULL : hop ? hop : flow->hop;
    }
}

static int sweep_once(struct scan *scan, unsigned number, GPtrArray *sweeps, struct error *err)
{
    size_t first = sweeps->len, first_probe = scan->probes->len;

    EACH_IN (struct rail, rail, scan->rails)
        plan_rail(scan, rail, number, sweeps);

    int rc = scan_run_round(scan, &scan->across, number ? NULL : &first_probe, err);

    for (size_t i = first; i < sweeps->len; i++)
        take_first_try(sweeps->pdata[i]);
    for (unsigned tries = 1; !rc && tries < SCAN_TRIES; tries++) {
        for (size_t i = first; i < sweeps->len; i++)
            plan_retry(scan, sweeps->pdata[i], tries);
        rc = scan_run_round(scan, &scan->across, NULL, err);
        for (size_t i = first; i < sweeps->len; i++)
            take_retry(sweeps->pdata[i], tries);
    }
    if (rc)
        g_ptr_array_set_size(sweeps, (int)first);
    return rc;
}

/*
 * Among hundreds of sweeps, one may meet a busy host on two tries and bad luck on the third. So the
 * first few that nothing explains get a round of their own.
 */
static int settle_doubts(struct scan *scan, GPtrArray *sweeps, struct error *err)
{
    unsigned rounds = 0;
    int rc = 0;

    EACH_IN (struct sweep, sweep, sweeps) {
        size_t passed = 0, failed = 0;

        if (sweep->doubt && !rc && rounds++ < SCAN_DOUBT_ROUNDS) {
            plan_retry(scan, sweep, SCAN_TRIES);
            rc = scan_run_round(scan, &scan->across, NULL, err);
            take_retry(sweep, SCAN_TRIES);
            EACH_BAD (port, sweep) {
                passed +=
                    !port->explained && port->tries == SCAN_TRIES && probe_counts(sweep->retry);
                failed += !port->explained && port->tries > SCAN_TRIES;
            }
        }
        if (sweep->doubt && passed <= 2 * failed)
            scan_note_harm(scan, sweep->doubt);
    }
    return rc;
}

static void note_coverage(struct scan *scan)
{
    size_t unplaced = 0, missed = 0, swept = 0;
    const struct leaf *first = NULL;

    EACH_IN (struct rail, rail, scan->rails) {
        unplaced += rail->nics->len > 1 ? rail->unplaced : 0;
        EACH_IN (struct leaf, leaf, rail->leaves) {
            swept += leaf->swept;
            if (!leaf->swept && !leaf->accused && (rail->leaves->len > 1 || rail->crosses) &&
                !missed++)
                first = leaf;
        }
    }
    if (FIND(accusation, scan->accusations, accusation->norm == &scan->across))
        scan_note_key(scan, UPLINKS_KEY, SURVEY_AT_FAULT, "a finding names some");
    else if (unplaced)
        scan_note_key(scan, UPLINKS_KEY, SURVEY_NEEDS_ANSWER,
                      textf("the leaves of %zu NICs are unknown; run lldpd on the hosts, or give "
                            "the NICs a `leaf`",
                            unplaced));
    else if (first)
        scan_note_key(scan, UPLINKS_KEY, SURVEY_NEEDS_ANSWER,
                      textf("%s%s could not be swept in full, for want of good NICs at both ends",
                            first->name, missed > 1 ? textf(" and %zu more", missed - 1) : ""));
    else if (swept)
        scan_note_key(
            scan, UPLINKS_KEY, SURVEY_IN_ORDER,
            "each carries one NIC's rate; what it carries beyond that is " SCAN_CAPACITY_KEY);
    else if (scan->flows)
        scan_note_key(scan, UPLINKS_KEY, SURVEY_DOES_NOT_APPLY, "no rail has two leaves");
}

/* A leaf is swept if, each way, it lost no more than one sweep to a host that dropped out. */
static void blame_rail(struct scan *scan, const struct rail *rail, GPtrArray *all)
{
    g_autoptr(GPtrArray) sweeps = g_ptr_array_new();

    EACH_IN (struct leaf, leaf, rail->leaves)
        leaf->used[PROBE_OUT] = leaf->used[PROBE_IN] = 0;
    EACH_IN (struct sweep, sweep, all) {
        if (sweep_leaf(sweep, PROBE_OUT)->rail != rail || !probe_counts(sweep->probe))
            continue;
        g_ptr_array_add(sweeps, sweep);
        for (enum probe_side side = 0; side < PROBE_SIDES; side++)
            sweep_leaf(sweep, side)->used[side]++;
    }
    EACH_IN (struct leaf, leaf, rail->leaves)
        leaf->swept = MIN(leaf->used[PROBE_OUT], leaf->used[PROBE_IN]) >= SCAN_SWEEPS - 1;
    uplinks_blame(scan, rail, sweeps);
}

int scan_uplinks(struct scan *scan, struct error *err)
{
    g_autoptr(GPtrArray) sweeps = g_ptr_array_new_with_free_func(free_sweep);
    int rc = 0;

    for (unsigned number = 0; !rc && number < SCAN_SWEEPS; number++)
        rc = sweep_once(scan, number, sweeps, err);
    EACH_IN (struct rail, rail, scan->rails)
        blame_rail(scan, rail, sweeps);
    uplinks_merge_spines(scan);
    rc = rc ? rc : settle_doubts(scan, sweeps, err);
    note_coverage(scan);
    return rc;
}
