/* Whether recording disturbs a trial: it is compared with its rerun in summary mode. */
#include <inttypes.h>

#include "analyzer/trust/invariants.h"

#define DIFFERENCE_SHARE_MAX 0.02
#define DEVIATIONS_MAX 3

static const char *const names[TOTAL_COUNT] = {
    [TOTAL_SENT] = "data packets sent",
    [TOTAL_RECEIVED] = "data packets received",
    [TOTAL_MARKS] = "CE marks received",
    [TOTAL_ACKS] = "ACKs",
    [TOTAL_NAKS] = "NAKs",
    [TOTAL_CNPS] = "CNPs",
};

static bool is_rerun(const struct trial_totals *totals)
{
    return totals->trial->scenario->rerun && totals->trial->complete && totals->before.of_packets &&
           !totals->frames.of_packets;
}

/* Two counts of chance events differ by about the root of their sum. */
static bool differs(const struct trial_totals *totals, size_t total)
{
    double with = (double)totals->before.counts[total],
           without = (double)totals->frames.counts[total];

    return fabs(with - without) >
           DIFFERENCE_SHARE_MAX * fmax(with, without) + DEVIATIONS_MAX * sqrt(with + without);
}

struct invariant_row judge_recording_harmless(const struct trial_totals *totals)
{
    if (!is_rerun(totals))
        return NOT_JUDGED;
    if (totals->before.lost_records && !totals->frames.lost_records)
        return BROKEN("the logger could not keep up with a record for each packet; raise "
                      "tester.ring_records, or set record to \"summary\"");
    for (size_t i = 0; i < TOTAL_COUNT; i++)
        if (differs(totals, i))
            return BROKEN("there were %" PRIu64 " %s with a record for each packet, and %" PRIu64
                          " without; lower the rate, or set record to \"summary\"",
                          totals->before.counts[i], names[i], totals->frames.counts[i]);
    return HELD("the trial went the same with and without a record for each packet");
}

void recording_report(const struct trial_totals *totals, struct result *result)
{
    if (!is_rerun(totals))
        return;

    struct invariant_row row = judge_recording_harmless(totals);
    json_t *compared = json_array();

    for (size_t i = 0; i < TOTAL_COUNT; i++)
        json_array_append_new(compared, json_pack("{ss sI sI sb}", "what", names[i], "with_records",
                                                  (json_int_t)totals->before.counts[i], "without",
                                                  (json_int_t)totals->frames.counts[i], "differs",
                                                  differs(totals, i)));
    result_section(
        result, "recording",
        json_pack("{sb ss so}", "disturbs", !row.held, "detail", row.detail, "compared", compared));
}
