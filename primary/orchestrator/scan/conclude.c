/* From a finished scan to its survey, and the draft testbed of its suspects. */
#include <errno.h>

#include "common/fleet/handover.h"
#include "common/util/array.h"
#include "common/util/member.h"
#include "common/util/text.h"
#include "primary/orchestrator/remote/start_host.h"
#include "primary/orchestrator/scan/scan.h"

#define CLEAN_RATE 0.7     /* a clean result excludes a fault that leaves so much */
#define CLEAN_LOSS 0.005   /* or loses so much */
#define CLEAN_RESENDS 15   /* which a flow of enough packets shows beyond doubt */
#define CLEAN_DELAY_NS 1e6 /* or adds so much to the round trip */
#define FACTS_ALWAYS 6     /* the later ones are left out where nothing was measured */
#define HEADER_ROOM 0.9    /* what a healthy host may fall short of its port */

/* Peers that are all alike are no outliers, however badly they do. */
static void judge_the_typical(struct scan *scan)
{
    const struct norm *within = &scan->within, *across = &scan->across;

    if (within->loss.typical > SCAN_LOSS_FLOOR || across->loss.typical > SCAN_LOSS_FLOOR) {
        bool everywhere = within->loss.typical > SCAN_LOSS_FLOOR;

        scan_note_harm(scan, textf("even the typical flow%s resends %.2g%% of its packets",
                                   everywhere ? "" : " between leaves",
                                   100 * (everywhere ? within : across)->loss.typical));
    } else if (across->share.count && peers_is_outlier(&within->share, across->share.typical)) {
        scan_note_harm(
            scan, textf("the typical flow between leaves has only %.0f%% of the rate within one",
                        100 * across->share.typical / within->share.typical));
    }
}

/* The share of its peers' rate at which a fault is sure to show. */
static double clean_rate(const struct scan *scan)
{
    return MIN(CLEAN_RATE, HEADER_ROOM * scan->testbed->scan.slow);
}

bool scan_rates_scatter(const struct scan *scan, const struct norm *norm)
{
    return norm->share.limit < clean_rate(scan) * norm->share.typical;
}

static const char *rate_shortfall(const struct scan *scan)
{
    const struct testbed *testbed = scan->testbed;

    EACH_IN (struct rail, rail, scan->rails)
        if (testbed->limits.rate_bps &&
            (double)testbed->limits.rate_bps < HEADER_ROOM * (double)rail->speed_bps)
            return textf("limits.rate held the flows to %s, of their ports' %s",
                         quantity((double)testbed->limits.rate_bps, "bit/s"),
                         quantity((double)rail->speed_bps, "bit/s"));
    if (scan->within.share.typical < HEADER_ROOM * testbed->scan.slow)
        return textf("even the typical flow reached only %.2g%% of its port's rate",
                     100 * scan->within.share.typical);
    if (scan_rates_scatter(scan, &scan->within) || scan_rates_scatter(scan, &scan->across))
        return "good flows scatter too widely in rate for a slow one to stand out";
    return NULL;
}

static const char *loss_shortfall(const struct scan *scan)
{
    EACH_IN (struct probe, probe, scan->probes)
        if (probe->kind != KIND_LOAD && probe->answered > 1 && probe->flows[1].packets &&
            probe->flows[0].resends == PROBE_UNCOUNTED &&
            probe->flows[1].resends == PROBE_UNCOUNTED)
            return textf("%s has no resend counter that Anytest knows",
                         scan_nic_name(scan, probe->ends[PROBE_OUT]));
    if (scan->within.packets * CLEAN_LOSS < CLEAN_RESENDS)
        return textf("a flow had only %.0f packets, too few to show a loss of 0.5%%; raise "
                     "scan.packets, scan.duration or the limits",
                     scan->within.packets);
    return NULL;
}

static const char *latency_shortfall(const struct scan *scan)
{
    const struct peers *rtt = &scan->within.rtt;

    return rtt->limit > rtt->typical + CLEAN_DELAY_NS
               ? "round trips scatter too widely for a late one to stand out"
               : NULL;
}

static void note_keys(struct scan *scan)
{
    const char *shortfalls[DEFECTS] = { [DEFECT_LOSS] = loss_shortfall(scan),
                                        [DEFECT_SLOW] = rate_shortfall(scan),
                                        [DEFECT_LATE] = latency_shortfall(scan) };

    for (enum defect defect = 0; defect < DEFECTS; defect++) {
        const char *why =
            scan->within.share.count ? shortfalls[defect] : "no flow passed between two hosts";

        scan_note_key(scan, defect_key(defect), why ? SURVEY_NEEDS_ANSWER : SURVEY_IN_ORDER, why);
    }
}

static void list_skipped(struct scan *scan)
{
    for (size_t host = 0; host < scan->testbed->host_count; host++) {
        const struct host_conf *conf = &scan->testbed->hosts[host];
        const char *reason = fanout_problem(scan->fanout, host) ? fanout_problem(scan->fanout, host)
                                                                : scan->skipped[host];

        if (reason && (conf->nic_count || !conf->port_count))
            survey_leave_out(&scan->survey, conf->name, NULL, reason);
        for (size_t i = scan->first_nic[host]; !reason && i < scan->first_nic[host + 1]; i++) {
            const struct scan_nic *nic = scan->nics->pdata[i];

            if (nic->skipped)
                survey_leave_out(&scan->survey, conf->name, nic->name, nic->skipped);
        }
    }
}

/* Returns them with the worst first. */
static GPtrArray *list_findings(struct scan *scan)
{
    GPtrArray *ordered = g_ptr_array_new();

    for (enum defect defect = 0; defect < DEFECTS; defect++) {
        EACH (accusation, scan->accusations) {
            if (tally_defect(&accusation->tally) != defect)
                continue;
            g_ptr_array_add(ordered, accusation);
            APPEND(scan->survey.findings,
                   (struct survey_finding){
                       NULL, ROLE_PATH, accusation->noun, accusation->device,
                       accusation->of_capacity ? SCAN_CAPACITY_KEY : defect_key(defect),
                       textf("%s%s", tally_summary(&accusation->tally, accusation->norm),
                             accusation->extent),
                       accusation->evidence, .remedy = accusation->remedy });
        }
    }
    return ordered;
}

static void hand_over(const struct scan *scan, GArray *chosen, const struct scan_nic *nic,
                      const char *remark, bool suspect)
{
    const struct host_conf *host = &scan->testbed->hosts[nic->host];
    struct handover_nic entry = { host->name,   nic->device, nic->port,
                                  nic->address, nic->pci,    launcher_of(host)->name,
                                  host->login,  remark,      suspect };

    EACH_OF (const struct handover_nic, other, chosen)
        if (other->host == entry.host &&
            (!suspect || (other->device == entry.device && other->port == entry.port)))
            return;
    g_array_append_val(chosen, entry);
}

/* A NIC is best tested from its own leaf, and an uplink only from another. */
static const char *draft(const struct scan *scan, const GPtrArray *accusations, const char *folder,
                         struct error *err)
{
    const struct accusation *worst = accusations->pdata[0];
    const struct scan_nic *first = worst->examples[0];
    g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(struct handover_nic));
    bool near = worst->norm == &scan->within;

    EACH_IN (struct accusation, accusation, accusations)
        for (size_t i = 0; i < 2 && accusation->examples[i] && chosen->len < 100; i++)
            hand_over(scan, chosen, accusation->examples[i],
                      textf("For the %s %s, on rail %s.", accusation->noun, accusation->device,
                            accusation->examples[i]->rail->name),
                      true);

    size_t most = chosen->len + 3;

    for (int pass = 0; pass < 2; pass++)
        EACH_IN (struct scan_nic, nic, first->rail->nics)
            if (chosen->len < most && nic->mark == MARK_IN_ORDER && !scan_absence(scan, nic) &&
                (pass || ((nic->leaf == first->leaf) == near && (!nic->leaf || !nic->leaf->mark))))
                hand_over(scan, chosen, nic, textf("A healthy peer on rail %s.", nic->rail->name),
                          false);
    return handover_write(
        &(struct handover){ "scan", FLEET_SETTINGS_FILE, scan->simulated,
                            scan->testbed->link.rate_stated ? 0 : first->expected_bps,
                            tally_defect(&worst->tally) == DEFECT_LATE ? "latency" : NULL,
                            (struct handover_nic *)chosen->data, chosen->len },
        folder, err);
}

static void draw(struct scan *scan, struct survey_nic *cells)
{
    size_t judged = 0, swept = 0;

    EACH_IN (struct scan_nic, nic, scan->nics) {
        enum survey_mark mark =
            scan_absence(scan, nic) && nic->mark == MARK_IN_ORDER ? MARK_UNJUDGED : nic->mark;

        judged += mark != MARK_UNJUDGED;
        cells[scan->survey.nic_count++] =
            (struct survey_nic){ scan_host_name(scan, nic), nic->rail->name,
                                 nic->leaf ? nic->leaf->name : NULL, mark,
                                 nic->leaf ? nic->leaf->mark : MARK_IN_ORDER };
    }
    EACH_IN (struct leaf, leaf, scan->leaves)
        swept += leaf->swept;
    scan->survey.nics = cells;
    scan->survey.headline =
        textf("%zu NICs%s were judged in %u rounds", judged,
              swept ? textf(" and the uplinks of %zu leaves", swept) : "", scan->rounds);
    if (FIND(key, scan->survey.keys, key->state == SURVEY_OPEN))
        scan->survey.headline =
            textf("%s, but not the uplinks' full capacity", scan->survey.headline);
    if (clean_rate(scan) < CLEAN_RATE)
        scan->survey.headline =
            textf("%s; scan.slow lets any flow pass that keeps %.2g%% of its peers' rate",
                  scan->survey.headline, 100 * scan->testbed->scan.slow);
    scan->survey.facts = arena_json(json_object());

    const struct {
        const char *name;
        size_t count;
    } facts[] = {
        { "host_count", scan->testbed->host_count },
        { "nics", scan->nics->len },
        { "nics_judged", judged },
        { "leaves", scan->leaves->len },
        { "rounds", scan->rounds },
        { "flows", scan->flows },
        { "typical_percent_of_rate", (size_t)(100 * scan->within.share.typical + 0.5) },
        { "typical_percent_under_load", (size_t)(100 * scan->loaded_share + 0.5) },
        { "round_trip_ns", (size_t)scan->within.rtt.typical },
    };

    for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
        if (facts[i].count || i < FACTS_ALWAYS)
            member_set_count(scan->survey.facts, facts[i].name, facts[i].count);
}

int scan_conclude(struct scan *scan, const char *folder, struct error *err)
{
    g_autofree struct survey_nic *cells = g_new(struct survey_nic, scan->nics->len);
    g_autoptr(GPtrArray) accusations = list_findings(scan);

    judge_the_typical(scan);
    if (scan->survey.findings && scan->survey.harm) {
        text_list_add(&scan->survey.warnings, textf("Also, %s.", scan->survey.harm));
        scan->survey.harm = NULL;
    }
    note_keys(scan);
    if (!scan->survey.undecided)
        list_skipped(scan);
    draw(scan, cells);
    if (accusations->len && !(scan->survey.next_command = draft(scan, accusations, folder, err)))
        return -EIO;

    int rc = survey_save(&scan->survey, folder, err);

    scan->survey.nics = NULL;
    return rc;
}
