#include "analyzer/trust/recording.h"

#include <inttypes.h>
#include <math.h>

#include "analyzer/trust/judgement.h"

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

static bool is_check(const struct tally *tally)
{
    return tally->trial->scenario->rerun && tally->trial->complete && tally->before.of_packets &&
           !tally->totals.of_packets;
}

/* Two counts of chance events differ by about the root of their sum. */
static bool differs(const struct tally *tally, size_t total)
{
    double with = (double)tally->before.counts[total],
           without = (double)tally->totals.counts[total];

    return fabs(with - without) >
           DIFFERENCE_SHARE_MAX * fmax(with, without) + DEVIATIONS_MAX * sqrt(with + without);
}

struct judgement judge_recording_harmless(const struct tally *tally)
{
    if (!is_check(tally))
        return NOT_JUDGED;
    if (tally->before.lost_records && !tally->totals.lost_records)
        return BROKEN("the logger could not keep up with a record for each packet; raise "
                      "tester.ring_records, or set record to \"summary\"");
    for (size_t i = 0; i < TOTAL_COUNT; i++)
        if (differs(tally, i))
            return BROKEN("there were %" PRIu64 " %s with a record for each packet, and %" PRIu64
                          " without; lower the rate, or set record to \"summary\"",
                          tally->before.counts[i], names[i], tally->totals.counts[i]);
    return HELD("the trial went the same with and without a record for each packet");
}

void recording_report(struct result *result, const struct tally *tally)
{
    if (!is_check(tally))
        return;

    struct judgement judgement = judge_recording_harmless(tally);
    json_t *compared = json_array();

    for (size_t i = 0; i < TOTAL_COUNT; i++)
        json_array_append_new(compared, json_pack("{ss sI sI sb}", "what", names[i], "with_records",
                                                  (json_int_t)tally->before.counts[i], "without",
                                                  (json_int_t)tally->totals.counts[i], "differs",
                                                  differs(tally, i)));
    result_section(result, "recording",
                   json_pack("{sb so so}", "disturbs", !judgement.held, "detail", judgement.detail,
                             "compared", compared));
}
