/* How a receiver answers CE marks: whether with CNPs, how soon, and how often at most. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "analyzer/measures/limiter.h"
#include "analyzer/measures/measure.h"
#include "analyzer/passive/scope.h"
#include "analyzer/source/streak.h"
#include "common/plan/plan.h"
#include "common/roce/psn.h"

/* The limiter is read from a trial's first marks and CNPs, so that memory stays bounded. */
#define MARKS_KEPT (1U << 18)
#define CNPS_KEPT (1U << 15)
#define CHART_POINTS_MAX 4000U
/* A capture may end, or lose a frame, between a mark and its CNP; a trial waits for it. */
#define CAPTURE_MARKS_MIN 8U

struct channel {
    uint64_t last_cnp_ns;
    uint32_t last_mark_psn;
    uint32_t unacknowledged_marks;
    bool has_cnp;
    bool ends_with_us; /* the tester plays its receiver */
};

/* Of one trial. */
struct seen {
    uint64_t marks, acknowledged_marks, cnps;
    uint64_t first_cnp_ns, last_cnp_ns;
    size_t marks_kept, cnps_kept;
    size_t acknowledged_channel;
    bool full;
    struct series cnp_times;
    struct histogram gaps; /* between the CNPs of one QP */
};

struct cnp {
    struct channel_table channels;
    uint64_t run_cnps;
    bool run_has_subject;
    struct seen seen;
    struct event marks[MARKS_KEPT], cnps[CNPS_KEPT];
};

static int cnp_begin(void *state, const struct source_trial *trial)
{
    struct cnp *cnp = state;
    struct channel *channels;

    memset(&cnp->seen, 0, sizeof(cnp->seen));
    channel_table_clear(&cnp->channels);
    if (channel_table_fit(&cnp->channels, trial, sizeof(struct channel)))
        return -ENOMEM;
    channels = cnp->channels.rows;
    for (size_t i = 0; trial->plan && i < trial->flow_count * 2; i++)
        channels[i].ends_with_us =
            trial->plan->flows[i / 2].end[i % 2 ? SIDE_REQUESTER : SIDE_RESPONDER].emulated;
    return 0;
}

/* Of `count` packets with PSNs in a row, like `record`. Returns how many marks the device met. */
static inline uint32_t follow_marks(struct channel *channel, const struct record *record,
                                    uint32_t psn, uint32_t count)
{
    /* After a resend, an ACK no longer shows that the marked copy arrived. */
    if (psn_diff(psn, channel->last_mark_psn) <= 0)
        channel->unacknowledged_marks = 0;
    if (!record_is_ce(record) || channel->ends_with_us)
        return 0;
    if (roce_is(record->opcode, ROCE_IS_RC | ROCE_IS_REQUEST)) {
        channel->last_mark_psn = psn + count - 1;
        channel->unacknowledged_marks += count;
    }
    return count;
}

static inline void see_data(struct cnp *cnp, const struct record *record, struct channel *channel)
{
    struct seen *seen = &cnp->seen;

    if (!follow_marks(channel, record, record->psn, 1))
        return;
    seen->marks++;
    if (seen->marks_kept == MARKS_KEPT)
        seen->full = true;
    else if (!seen->full)
        cnp->marks[seen->marks_kept++] = (struct event){ record->time_ns, record_channel(record) };
}

static void see_ack(struct seen *seen, const struct record *record, struct channel *channel)
{
    int32_t beyond = psn_diff(channel->last_mark_psn, record->psn);
    uint32_t still_open = beyond > 0 ? (uint32_t)beyond : 0;

    if (channel->unacknowledged_marks <= still_open)
        return;
    seen->acknowledged_marks += channel->unacknowledged_marks - still_open;
    seen->acknowledged_channel = record_channel(record) ^ 1;
    channel->unacknowledged_marks = still_open;
}

/* `channel` is NULL for a CNP to an unknown QP, which still shows that the device sends them. */
static void see_cnp(struct cnp *cnp, const struct record *record, struct channel *channel)
{
    struct seen *seen = &cnp->seen;

    if (record->kind != RECORD_RECEIVED || (channel && channel->ends_with_us))
        return;
    if (!seen->cnps++)
        seen->first_cnp_ns = record->time_ns;
    seen->last_cnp_ns = record->time_ns;
    series_add(&seen->cnp_times, record->time_ns, 1);
    if (!channel)
        return;
    if (channel->has_cnp)
        histogram_add(&seen->gaps, record->time_ns - channel->last_cnp_ns);
    channel->has_cnp = true;
    channel->last_cnp_ns = record->time_ns;
    seen->full |= seen->cnps_kept == CNPS_KEPT;
    if (!seen->full)
        cnp->cnps[seen->cnps_kept++] =
            (struct event){ record->time_ns, record_channel(record) ^ 1 };
}

static inline int take_record(void *state, const struct source_trial *trial,
                              const struct record *record)
{
    struct cnp *cnp = state;
    struct channel *channels = cnp->channels.rows;
    bool known = record->flow != FLOW_NONE;

    (void)trial;
    if (!record_on_wire(record))
        return 0;
    if (record->opcode == ROCE_CNP)
        see_cnp(cnp, record, known ? &channels[record_channel(record) ^ 1] : NULL);
    else if (!known || record->flags & RECORD_ICRC_BAD)
        return 0;
    else if (record_is_data(record))
        see_data(cnp, record, &channels[record_channel(record)]);
    else if (record->opcode == ROCE_ACK && roce_syndrome_is_ack(record->syndrome))
        see_ack(&cnp->seen, record, &channels[record_channel(record) ^ 1]);
    return 0;
}

static inline int take_streak(void *state, const struct source_trial *trial,
                              const struct streak *streak)
{
    struct cnp *cnp = state;
    const struct record like = *streak->first, *last = streak_last(streak);
    struct channel *side = (struct channel *)cnp->channels.rows + record_channel(&like) % 2;
    uint64_t marks = 0;

    (void)trial;
    if (like.flags & RECORD_ICRC_BAD || (record_is_ce(&like) && !cnp->seen.full))
        return STREAK_DECLINED;
    if (!record_is_ce(&like) && !cnp->seen.marks)
        return 0;
    if (streak->in_sequence) {
        /* The last may have come half the PSNs' range past a mark, which counts as behind it. */
        marks = follow_marks(&side[2 * (size_t)like.flow], &like, like.psn, streak->count - 1);
        marks += follow_marks(&side[2 * (size_t)like.flow], &like, last->psn, 1);
    } else {
        for (const struct record *record = streak->first; record <= last; record++)
            marks += follow_marks(&side[2 * (size_t)record->flow], &like, record->psn, 1);
    }
    cnp->seen.marks += marks;
    return 0;
}

static int cnp_records(void *state, const struct source_trial *trial, const struct record *records,
                       size_t count)
{
    struct cnp *cnp = state;

    if (channel_table_fit(&cnp->channels, trial, sizeof(struct channel)))
        return -ENOMEM;
    return streaks_walk(state, trial, records, count, take_record, take_streak);
}

static const struct topic sends_topic = { "np.sends_cnp", "", "CE marks draw CNPs", NULL };
static const struct topic interval_topic = { "np.cnp_interval", "ns", NULL, NULL };

static void report_silence(const struct seen *seen, const struct source_trial *trial,
                           struct result *result)
{
    uint64_t needed = trial->plan ? 1 : CAPTURE_MARKS_MIN;
    struct phrase device;

    /* That no CNP came does not depend on when the marks left. */
    result_rests_on(result, INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED);
    result_undetermined(result, interval_topic,
                        text_json(seen->marks ? "no CNP came" : "no packet was marked CE"));
    if (!seen->marks)
        return;
    if (seen->acknowledged_marks < needed || (trial->plan && !trial->complete)) {
        result_undetermined(result, sends_topic,
                            text_json("no CNP came, but too little shows that the marks arrived"));
        result_headline(result, text_json("it cannot be told whether the receiver sends CNPs"));
        return;
    }
    device = channel_device(trial, seen->acknowledged_channel);
    result_flag(result, sends_topic, false);
    result_finding(
        result,
        (struct finding){
            .role = "np",
            .device = device.text,
            .key = sends_topic.key,
            .summary = text_json("sends no CNP in answer to CE marks"),
            .evidence = text_json("%" PRIu64 " packets were marked CE and it acknowledged %" PRIu64
                                  " of them, so RoCE passes both ways, yet no CNP came.",
                                  seen->marks, seen->acknowledged_marks),
            .next =
                "Check that ECN is enabled on the receiver for this priority, and that nothing "
                "on the path clears the ECN bits or drops the CNPs' class (DSCP 48 by default). "
                "Soft-RoCE has no congestion control, so it always behaves this way.",
        });
}

static json_t *why_undetermined(const struct limiter_reading *reading, const struct seen *seen,
                                const struct source_trial *trial)
{
    switch (reading->outcome) {
    case LIMITER_ALL_ANSWERED:
        return text_json("every CE mark was answered; mark each QP's packets more densely");
    case LIMITER_CAPACITY:
        return text_json("a cap on all CNPs took hold before the limiter showed; use fewer QPs");
    case LIMITER_IRREGULAR:
        return text_json("the gaps between CNPs are regular under no grouping of the QPs");
    case LIMITER_SPARSE_MARKS:
        return text_json(
            "the marks of one limiter came only every %s; use fewer QPs or a higher rate",
            quantity(reading->spacing_ns, "ns").text);
    case LIMITER_COARSE_CLOCK:
        return text_json("timestamps in steps of %s are too coarse",
                         quantity((double)trial->resolution_ns, "ns").text);
    default:
        if (!seen->marks)
            return text_json("CNPs came, but no CE mark was seen");
        return text_json("too few CNPs came (%" PRIu64 "); mark packets for longer", seen->cnps);
    }
}

static void report_interval(const struct limiter_reading *reading, const struct seen *seen,
                            struct topic topic, struct result *result)
{
    struct estimate interval = reading->interval_ns;

    if (reading->outcome == LIMITER_MEASURED) {
        result_figure(result, topic, interval);
        result_headline(result, text_json("the receiver NIC limits its CNPs to one every %s",
                                          quantity(interval.value, "ns").text));
    } else {
        result_bound(result, topic, interval.low, interval.high,
                     why_undetermined(reading, seen, result->trial));
        result_headline(result, text_json("the receiver NIC sends CNPs, but the least gap between "
                                          "them could not be determined"));
    }
    if (reading->cluster.count && result_rests_on(result, INVARIANTS_TIMING))
        result_observed(result, "cnp_limiter",
                        json_pack("{ss sI so so so sb}", "grouping",
                                  limiter_scope_names[reading->scope], "gaps",
                                  (json_int_t)reading->cluster.count, "gap_ns",
                                  number_json(round(reading->cluster.mean)), "jitter_ns",
                                  number_json(round(running_deviation(&reading->cluster))),
                                  "mark_spacing_ns", number_json(round(reading->spacing_ns)),
                                  "capacity_bound", reading->capacity_bound));
}

static void report_latency(const struct exchange *exchange, const struct limiter_reading *reading,
                           struct result *result)
{
    struct topic topic = { "np.cnp_latency", "ns", "from a CE mark to its CNP, the path included",
                           NULL };
    struct running latencies =
        exchange_latencies(exchange, reading->cluster.count ? reading->interval_ns.high : 0);
    double margin_ns = running_margin(&latencies);

    /* A gap carries the jitter of two CNPs, which gives a lone sample its spread. */
    if (reading->cluster.count && latencies.count < LIMITER_GAPS_MIN)
        margin_ns = student_t95(reading->cluster.count - 1) * running_deviation(&reading->cluster) /
                    sqrt(2 * (double)latencies.count);
    if (!latencies.count)
        result_undetermined(result, topic, text_json("no CNP can be tied to one CE mark"));
    else if (!isfinite(margin_ns))
        result_undetermined(result, topic,
                            text_json("only one CNP can be tied to its mark; it took %s",
                                      quantity(latencies.mean, "ns").text));
    else
        result_figure(result, topic,
                      estimate_around(round(latencies.mean),
                                      ceil(margin_ns) + (double)exchange->trial->resolution_ns));
}

static void report_pace(const struct seen *seen, const struct source_trial *trial,
                        struct result *result)
{
    double span_ns = (double)(seen->last_cnp_ns - seen->first_cnp_ns);
    double gaps = (double)(seen->cnps - 1);

    if (span_ns > (double)trial->resolution_ns) {
        double rate = gaps * 1e9 / span_ns;
        /* Limiters that fire together may put a round more or less between the first and last. */
        double edge = (double)(seen->cnps - seen->gaps.count) / gaps;
        double share = fmin(edge + (double)trial->resolution_ns / span_ns, 1);

        result_figure(result,
                      (struct topic){ "np.cnp_rate", "1/s", "CNPs a second, first to last", NULL },
                      estimate_around(rate, rate * share));
    }
    if (seen->gaps.count)
        result_figure(
            result, (struct topic){ "np.cnp_gap", "ns", "median gap between CNPs of one QP", NULL },
            histogram_percentile(&seen->gaps, 0.5));
}

static void draw_gaps(const struct limiter_reading *reading, struct result *result)
{
    json_t *chart = chart_add(
        result, "Gap before each CNP",
        "The time since the last CNP of the same limiter. It exceeds the limiter's interval by the "
        "wait for the next CE mark. Of a long trial, only the start is drawn.",
        (struct axis){ "time", "ns", false }, (struct axis){ "gap", "ns", false });
    json_t *points = chart_curve(chart, "gap", CHART_POINTS), *fit;
    size_t count = min_u64(reading->gap_count, CHART_POINTS_MAX);

    for (size_t i = 0; i < count; i++)
        chart_point(points, (double)reading->gaps[i].time_ns, reading->gaps[i].gap_ns);
    if (reading->outcome != LIMITER_MEASURED || !result_rests_on(result, INVARIANTS_TIMING))
        return;
    fit = chart_curve(chart, "np.cnp_interval", CHART_FIT);
    chart_point(fit, (double)reading->gaps[0].time_ns, reading->interval_ns.value);
    chart_point(fit, (double)reading->gaps[count - 1].time_ns, reading->interval_ns.value);
}

static void draw(struct seen *seen, const struct limiter_reading *reading, struct result *result)
{
    if (reading->gap_count)
        draw_gaps(reading, result);
    if (!seen->gaps.count)
        return;
    chart_histogram(
        chart_add(result, "Gaps between CNPs", "How often each gap occurred within a QP.",
                  (struct axis){ "gap", "ns", true }, (struct axis){ "CNPs", "", false }),
        "CNPs", &seen->gaps);
    series_fit(&seen->cnp_times, seen->last_cnp_ns,
               seen->last_cnp_ns / max_u64(seen->cnps / 64, 4));
    chart_rate(chart_add(result, "CNP rate", "All CNPs that the receiver sent.",
                         (struct axis){ "time", "ns", false },
                         (struct axis){ "rate", "1/s", false }),
               "CNPs", &seen->cnp_times, seen->last_cnp_ns, 1);
}

static void report_count(struct result *result, uint64_t cnps)
{
    unsigned before = result->rests_on;

    result_rests_on(result, INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED);
    result_figure(result, (struct topic){ "np.cnp_count", "", "CNPs that came", NULL },
                  estimate_around((double)cnps, 0));
    result_rests_on(result, before);
}

static int cnp_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct cnp *cnp = state;
    struct seen *seen = &cnp->seen;
    struct exchange exchange = { trial, cnp->marks, cnp->cnps, seen->marks_kept, seen->cnps_kept };
    struct topic topic = interval_topic;
    struct limiter_reading reading;
    struct phrase device;
    int rc;

    /* A capture without congestion has nothing to say here, and nobody asked. */
    if (!trial->scenario && !seen->marks && !seen->cnps)
        return 0;
    cnp->run_has_subject = true;
    cnp->run_cnps += seen->cnps;
    report_count(result, seen->cnps);
    result_observed(result, "cnp",
                    json_pack("{sI sI sI}", "marks", (json_int_t)seen->marks, "acknowledged_marks",
                              (json_int_t)seen->acknowledged_marks, "cnps",
                              (json_int_t)seen->cnps));
    if (!seen->cnps) {
        report_silence(seen, trial, result);
        return 0;
    }
    if (seen->cnps_kept) {
        device = channel_device(trial, cnp->cnps[0].channel);
        topic.device = device.text;
    }
    if (!(rc = limiter_read(&exchange, &reading))) {
        report_interval(&reading, seen, topic, result);
        report_latency(&exchange, &reading, result);
        report_pace(seen, trial, result);
        draw(seen, &reading, result);
        if (trial->notes && seen->marks)
            rc = scope_report(&exchange, &reading, topic.device, result);
    }
    free(reading.gaps);
    result_rests_on(result, 0);
    if (seen->marks)
        result_flag(result, sends_topic, true);
    return rc;
}

static void cnp_finish(void *state, struct result *result)
{
    const struct cnp *cnp = state;

    if (cnp->run_has_subject)
        report_count(result, cnp->run_cnps);
}

static void cnp_close(void *state)
{
    channel_table_clear(&((struct cnp *)state)->channels);
}

const struct measure measure_cnp = {
    .name = "cnp",
    .evidence = EVIDENCE_FRAMES,
    .invariants = INVARIANTS_TIMING,
    .state_bytes = sizeof(struct cnp),
    .begin_trial = cnp_begin,
    .records = cnp_records,
    .end_trial = cnp_end,
    .finish = cnp_finish,
    .close = cnp_close,
};
