/* What bad flows have in common, in words. */
#include "common/config/parameters.h"
#include "common/util/text.h"
#include "primary/orchestrator/scan/scan.h"

void tally_add(struct tally *tally, const struct probe_flow *flow)
{
    if (!flow->defects)
        return;
    tally->flows++;
    for (enum defect defect = 0; defect < DEFECTS; defect++)
        tally->bad[defect] += flow->defects >> defect & 1;
    tally->only_small += !flow->packets && flow->rtt_ns > 0;
    if (!flow->packets)
        return;
    tally->share += flow->share;
    tally->rtt_ns += flow->rtt_ns;
    if (flow->resends != PROBE_UNCOUNTED) {
        tally->packets += flow->packets;
        tally->resends += flow->resends;
    }
}

/* Loss and a long round trip also slow a flow, so the defect is the one that most flows show. */
enum defect tally_defect(const struct tally *tally)
{
    if (4 * tally->bad[DEFECT_DEAD] >= 3 * tally->flows)
        return DEFECT_DEAD;
    if (2 * (tally->bad[DEFECT_LOSS] + tally->bad[DEFECT_DEAD]) > tally->flows)
        return tally->bad[DEFECT_LOSS] ? DEFECT_LOSS : DEFECT_DEAD;
    return tally->bad[DEFECT_SLOW] >= tally->bad[DEFECT_LATE] ? DEFECT_SLOW : DEFECT_LATE;
}

const char *defect_key(enum defect defect)
{
    static const enum parameter_id checks[] = { PATH_OUTAGE, PATH_LOSS, PATH_SLOW_FLOW };

    return defect == DEFECT_LATE ? "path.latency" : parameter_key(checks[defect]);
}

static const char *time_text(double ns)
{
    return quantity_digits(ns, "ns", 3);
}

static double mean_of(const struct tally *tally, double sum)
{
    return sum / (double)MAX(tally->flows - tally->bad[DEFECT_DEAD], 1);
}

const char *tally_summary(const struct tally *tally, const struct norm *norm)
{
    switch (tally_defect(tally)) {
    case DEFECT_DEAD:
        return 2 * tally->only_small > tally->flows ? "passes no full-size packet"
                                                    : "passes nothing";
    case DEFECT_LOSS:
        return textf("loses about %.2g%% of its packets",
                     100 * tally->resends / (tally->packets + tally->resends));
    case DEFECT_SLOW:
        return textf("keeps %.0f%% of its peers' rate",
                     100 * mean_of(tally, tally->share) / norm->share.typical);
    default:
        return textf("adds %s to the round trip",
                     time_text(mean_of(tally, tally->rtt_ns) - norm->rtt.typical));
    }
}

const char *tally_figures(const struct tally *tally, const struct norm *norm)
{
    switch (tally_defect(tally)) {
    case DEFECT_DEAD:
        return 2 * tally->only_small > tally->flows
                   ? "completed small writes and no large one, as under too low an MTU"
                   : "completed no write";
    case DEFECT_LOSS:
        return textf("resent %.0f times in %.0f packets (for loss, or for reordering that is "
                     "refused), against %.2g%% in a typical flow",
                     tally->resends, tally->packets, 100 * norm->loss.typical);
    case DEFECT_SLOW:
        return textf("ran at %.0f%% of the rate that their ports and limits allow, against %.0f%% "
                     "in a typical flow",
                     100 * mean_of(tally, tally->share), 100 * norm->share.typical);
    default:
        return textf("had a least round trip of %s, against %s in a typical flow",
                     time_text(mean_of(tally, tally->rtt_ns)), time_text(norm->rtt.typical));
    }
}

void scan_note_harm(struct scan *scan, const char *clause)
{
    if (scan->survey.harm && LENGTH(scan->survey.warnings) < 20)
        text_list_add(&scan->survey.warnings, textf("Also, %s.", clause));
    scan->survey.harm = scan->survey.harm ? scan->survey.harm : clause;
}

void scan_note_key(struct scan *scan, const char *key, enum survey_state state, const char *reason)
{
    APPEND(scan->survey.keys, (struct survey_key){ NULL, key, state, reason });
}
