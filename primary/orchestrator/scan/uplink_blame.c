/*
 * From bad source ports to a spine, an uplink or a leaf. A sweep passes two leaves, so a leaf is
 * blamed only for what it shows with several others; and an uplink only where the same ports fail
 * each time while others pass, which they do not under spraying.
 */
#include "common/util/text.h"
#include "primary/orchestrator/scan/uplink_evidence.h"

#define SWEEPS_SHARE 0.4 /* of a leaf's; a fault in one direction shows in half */
#define PORTS_NAMED 4
#define PAIRED_LEAVES 5 /* among more, no two share SWEEPS_MIN sweeps */
#define SPINE "spine"
#define UNKNOWN_SPINE "unknown"

static const char *ports_text(const struct scan *scan, const struct sweep *sweep, const char *hop)
{
    const char *ports = "";
    size_t count = 0;

    EACH_BAD (port, sweep)
        if (port_takes(port, hop) && count++ < PORTS_NAMED)
            ports = text_join(ports, ", ", textf("%u", port->flow.port));
    return textf("source port%s %s%s from %s to %s", plural(count), ports,
                 count > PORTS_NAMED ? textf(" and %zu more", count - PORTS_NAMED) : "",
                 scan_nic_name(scan, sweep->probe->ends[PROBE_OUT]),
                 scan_nic_name(scan, sweep->probe->ends[PROBE_IN]));
}

/*
 * With `tied`, it counts the ports that failed every try by way of `hop` (NULL: of any spine).
 * Without, it counts every bad port that is still unexplained.
 */
static struct accusation describe(const struct blame *blame, const struct evidence *evidence,
                                  const struct leaf *leaf, bool tied, const char *hop)
{
    struct accusation accusation = { .extent = "", .norm = &blame->scan->across };
    const struct sweep *example = NULL;
    size_t most = 0, ports = 0, sides[PROBE_SIDES] = { 0 };

    EACH_IN (struct sweep, sweep, evidence->sweeps) {
        size_t before = accusation.tally.flows;

        EACH_BAD (port, sweep)
            if ((tied ? port_takes(port, hop) : port->counted && !port->explained))
                tally_add(&accusation.tally, &port->flow);
        ports += sweep->probe->count;
        sides[sweep_leaf(sweep, PROBE_IN) == leaf] += accusation.tally.flows - before;
        example = accusation.tally.flows - before >= most ? sweep : example;
        most = MAX(most, accusation.tally.flows - before);
    }
    g_assert(example);
    accusation.examples[0] = example->probe->ends[sweep_leaf(example, PROBE_IN) == leaf];
    accusation.examples[1] = leaf ? NULL : example->probe->ends[PROBE_IN];
    if (leaf && 10 * MIN(sides[0], sides[1]) < accusation.tally.flows &&
        tally_defect(&accusation.tally) != DEFECT_DEAD)
        accusation.extent =
            sides[PROBE_OUT] > sides[PROBE_IN] ? " towards the spines" : " from the spines";
    accusation.evidence = textf("%zu of %zu flows between leaves%s %s.", accusation.tally.flows,
                                ports, leaf ? textf(" that pass %s", leaf->name) : "",
                                tally_figures(&accusation.tally, accusation.norm));
    if (tied)
        accusation.evidence =
            textf("%s Each did so %d times in a row, while other ports passed: for example %s. %s",
                  accusation.evidence, SCAN_TRIES, ports_text(blame->scan, example, hop),
                  hop ? textf("Traceroute shows %s on their way.", hop)
                      : "Traceroute shows no spine that they share.");
    if (tally_defect(&accusation.tally) >= DEFECT_SLOW)
        accusation.evidence = textf(
            "%s Other traffic that filled it throughout would look the same.", accusation.evidence);
    return accusation;
}

static bool accuse_spine(const struct blame *blame, const struct evidence *evidence,
                         const char *hop)
{
    if (!evidence_is_everywhere(evidence, hop))
        return false;
    struct accusation accusation = describe(blame, evidence, NULL, true, hop);

    /* With no spine to show for it, busy hosts explain late flows everywhere as well. */
    if (!hop && tally_defect(&accusation.tally) == DEFECT_LATE) {
        scan_note_harm(blame->scan, textf("flows between nearly all leaves of rail %s were often "
                                          "late, which a spine or busy hosts may explain",
                                          blame->rail->name));
        return true;
    }
    accusation.noun = SPINE;
    accusation.device = hop ? hop : UNKNOWN_SPINE;
    accusation.evidence = textf("%s Nearly every pair of leaves on rail %s shows it%s.",
                                accusation.evidence, blame->rail->name,
                                hop ? "" : ", as they would if nearly every leaf had a bad uplink");
    accusation.remedy =
        "Read the spine's drop and error counters, or take it out of service and scan again. "
        "The switches' ECMP hash tool tells which spine those source ports take.";
    APPEND(blame->scan->accusations, accusation);
    return true;
}

static void accuse_spines(struct blame *blame, GPtrArray *sweeps)
{
    struct evidence evidence = evidence_weigh(blame, sweeps, NULL);
    struct text_list *hops = evidence_common_hops(&evidence, NULL), *named = NULL;

    if (!evidence_is_tied_to_ports(&evidence)) {
        blame->all_fail |= evidence_is_everywhere(&evidence, NULL);
        return;
    }
    EACH (hop, hops)
        if (accuse_spine(blame, &evidence, hop->text))
            text_list_add(&named, hop->text);
    if (named || (!hops && accuse_spine(blame, &evidence, NULL)))
        sweeps_explain(sweeps, named);
}

static void accuse_uplink(const struct blame *blame, const struct evidence *evidence,
                          struct leaf *leaf, const char *hop)
{
    struct accusation accusation = describe(blame, evidence, leaf, true, hop);

    accusation.noun = hop ? "link" : "leaf";
    accusation.device = hop ? textf("%s %s", leaf->name, hop) : leaf->name;
    accusation.extent =
        textf("%s%s", hop ? "" : " on one or more of its uplinks", accusation.extent);
    accusation.remedy = hop ? "Read the error, FEC and drop counters and the speed at both ends of "
                              "the link. Shut it and scan again."
                            : "Compare the error, FEC and drop counters and the speeds of its "
                              "uplinks, or ask its ECMP hash tool which uplink those source ports "
                              "take.";
    APPEND(blame->scan->accusations, accusation);
}

/*
 * Bad links of other leaves to one spine also show with several partners. A leaf's own shows with
 * all, and at least one of those does well by that spine elsewhere. `own` has each leaf's sweeps.
 */
static struct text_list *own_hops(struct text_list *hops, GHashTable *own, const struct leaf *leaf)
{
    GPtrArray *sweeps = g_hash_table_lookup(own, leaf);
    struct text_list *kept = NULL;

    EACH (hop, hops) {
        bool witnessed = false;

        EACH_IN (struct sweep, sweep, sweeps) {
            const struct leaf *partner = sweep_partner(sweep, leaf);

            witnessed |=
                sweep_count_taking(sweep, hop->text) &&
                sweeps_clear_link(g_hash_table_lookup(own, partner), partner, hop->text, false);
        }
        if (witnessed && !sweeps_clear_link(sweeps, leaf, hop->text, true))
            text_list_add(&kept, hop->text);
    }
    return kept;
}

static void accuse_leaf(const struct blame *blame, const struct evidence *evidence, GHashTable *own,
                        struct leaf *leaf)
{
    bool tied = evidence_is_tied_to_ports(evidence);
    struct text_list *hops = tied ? evidence_common_hops(evidence, leaf) : NULL;

    if (hops && !(hops = own_hops(hops, own, leaf)))
        return;
    /* Its loss may slow other flows too, so only another link is a second fault. */
    if (leaf->mark && !hops) {
        sweeps_explain(evidence->sweeps, NULL);
        return;
    }
    leaf->mark = MARK_OUTLIER;
    if (tied) {
        EACH (hop, hops)
            accuse_uplink(blame, evidence, leaf, hop->text);
        if (!hops)
            accuse_uplink(blame, evidence, leaf, NULL);
        sweeps_explain(evidence->sweeps, hops);
        return;
    }
    struct accusation accusation = describe(blame, evidence, leaf, false, NULL);

    sweeps_explain(evidence->sweeps, NULL);

    /* Other traffic slows flows now and then, but a fabric that is in order loses none. */
    if (tally_defect(&accusation.tally) >= DEFECT_SLOW &&
        10 * evidence->confirmed < 7 * evidence->ports) {
        leaf->mark = MARK_UNSETTLED;
        scan_note_harm(
            blame->scan,
            textf("flows through %s's uplinks were often slow or late, but not the same ones "
                  "twice, which other traffic may explain",
                  leaf->name));
        return;
    }
    accusation.noun = "leaf";
    accusation.device = leaf->name;
    accusation.extent = textf(" on its uplinks%s", accusation.extent);
    accusation.evidence =
        textf("%s It does not depend on the source port, so no one uplink can be named: packets "
              "are sprayed, or all its uplinks are alike.",
              accusation.evidence);
    accusation.remedy = "Compare the error, FEC and drop counters and the speeds of its uplinks.";
    APPEND(blame->scan->accusations, accusation);
}

static size_t weight_of(const struct blame *blame, const struct evidence *evidence)
{
    size_t sweeps = evidence_is_tied_to_ports(evidence) && !blame->all_fail ? evidence->failing
                                                                            : evidence->raised;

    return evidence->sweeps && evidence->two_partners && sweeps >= SWEEPS_MIN &&
                   (double)sweeps >= SWEEPS_SHARE * (double)evidence->sweeps->len
               ? sweeps << 16 | MIN(evidence->confirmed, UINT16_MAX)
               : 0;
}

/* The leaf that explains the most goes first, and its partners are not blamed for its sweeps. */
static void accuse_leaves(const struct blame *blame, GPtrArray *sweeps)
{
    g_autoptr(GHashTable) examined = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) own =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);

    EACH_IN (struct leaf, leaf, blame->rail->leaves)
        g_hash_table_insert(own, leaf, g_ptr_array_new());
    EACH_IN (struct sweep, sweep, sweeps)
        for (enum probe_side side = 0; side < PROBE_SIDES; side++)
            g_ptr_array_add(g_hash_table_lookup(own, sweep_leaf(sweep, side)), sweep);
    for (;;) {
        struct evidence worst = { 0 };
        struct leaf *culprit = NULL;

        EACH_IN (struct leaf, leaf, blame->rail->leaves) {
            struct evidence evidence = evidence_weigh(blame, g_hash_table_lookup(own, leaf), leaf);

            if (!g_hash_table_contains(examined, leaf) &&
                weight_of(blame, &evidence) > weight_of(blame, &worst)) {
                worst = evidence;
                culprit = leaf;
            }
        }
        if (!culprit)
            break;
        g_hash_table_add(examined, culprit);
        accuse_leaf(blame, &worst, own, culprit);
    }
    EACH_IN (struct leaf, leaf, blame->rail->leaves)
        if (leaf->mark)
            sweeps_explain(g_hash_table_lookup(own, leaf), NULL);
}

/* Where only two leaves show it, it may be either's uplink. */
static void accuse_pair(const struct blame *blame, const struct evidence *evidence)
{
    const struct sweep *sweep = evidence->sweeps->pdata[0];
    struct text_list *hops = evidence_common_hops(evidence, NULL);
    const char *hop = hops && !hops->next ? hops->text : NULL;
    struct leaf *from = sweep_leaf(sweep, PROBE_OUT), *to = sweep_leaf(sweep, PROBE_IN);
    struct accusation accusation = describe(blame, evidence, NULL, true, hop);

    accusation.noun = "path";
    accusation.device = textf("%s %s%s%s", from->name, hop ? hop : "", hop ? " " : "", to->name);
    accusation.evidence = textf(
        "%s No third leaf tells the two apart, so it may be either leaf's uplink, or the spine.",
        accusation.evidence);
    accusation.remedy =
        "Read the error, FEC and drop counters along that path, or scan hosts of a third leaf too.";
    APPEND(blame->scan->accusations, accusation);
    from->mark = to->mark = MARK_UNSETTLED;
    sweeps_explain(evidence->sweeps, NULL);
}

static void accuse_pairs(const struct blame *blame, GPtrArray *sweeps)
{
    EACH_IN (struct sweep, sweep, sweeps) {
        g_autoptr(GPtrArray) between = g_ptr_array_new();
        const struct leaf *from = sweep_leaf(sweep, PROBE_OUT), *to = sweep_leaf(sweep, PROBE_IN);

        EACH_IN (struct sweep, other, sweeps)
            if ((sweep_leaf(other, PROBE_OUT) == from || sweep_leaf(other, PROBE_IN) == from) &&
                sweep_partner(other, from) == to)
                g_ptr_array_add(between, other);

        struct evidence evidence = evidence_weigh(blame, between, NULL);

        if (evidence.failing >= SWEEPS_MIN && evidence_is_tied_to_ports(&evidence))
            accuse_pair(blame, &evidence);
    }
}

static void note_the_rest(const struct blame *blame, GPtrArray *sweeps)
{
    size_t ports = 0, bad = 0;

    EACH_IN (struct sweep, sweep, sweeps) {
        size_t confirmed = sweep_count_bad(sweep, SCAN_TRIES);

        ports += sweep->probe->count;
        bad += sweep_count_bad(sweep, 1);
        if (confirmed >= blame->beyond_chance + 2 &&
            10 * confirmed >= 7 * sweep_count_bad(sweep, SCAN_TRIES - 1))
            sweep->doubt = textf("%s were bad each time, and no one leaf explains it",
                                 ports_text(blame->scan, sweep, NULL));
    }
    if (5 * bad > ports)
        scan_note_harm(
            blame->scan,
            textf("%zu of %zu flows between the leaves of rail %s were bad, and no one leaf or "
                  "source port explains it",
                  bad, ports, blame->rail->name));
}

static void accuse_all(struct blame *blame, GPtrArray *sweeps, size_t leaves)
{
    blame->beyond_chance = sweeps_beyond_chance(sweeps);
    if (leaves > 2)
        accuse_spines(blame, sweeps);
    blame->first_tries = sweeps_first_tries(sweeps);
    accuse_leaves(blame, sweeps);
    if (leaves <= PAIRED_LEAVES && !blame->all_fail)
        accuse_pairs(blame, sweeps);
}

/* Loss is judged alone first. It is counted and not timed, so busy hosts must not hide it. */
void uplinks_blame(struct scan *scan, const struct rail *rail, GPtrArray *sweeps)
{
    struct blame blame = { .scan = scan, .rail = rail };
    size_t leaves = 0;

    EACH_IN (struct leaf, leaf, rail->leaves)
        leaves += leaf->used[PROBE_OUT] > 0;
    for (int pass = 0; pass < 2; pass++) {
        EACH_IN (struct sweep, sweep, sweeps)
            EACH_BAD (port, sweep)
                port->counted = pass ? port->tries : port->lossy_tries;
        accuse_all(&blame, sweeps, leaves);
    }
    note_the_rest(&blame, sweeps);
}

void uplinks_merge_spines(struct scan *scan)
{
    EACH (first, scan->accusations) {
        size_t more = 0;

        for (struct accusation **at = &first->next; text_is(first->noun, SPINE) && *at;) {
            if (text_is((*at)->noun, SPINE) && text_is((*at)->device, first->device) && ++more)
                *at = (*at)->next;
            else
                at = &(*at)->next;
        }
        if (more)
            first->evidence =
                textf("%s So do those of %zu more rail%s.", first->evidence, more, plural(more));
    }
}
