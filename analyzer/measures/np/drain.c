/*
 * The pace at which a receiver acknowledges a burst. A slower pace than the burst's is the
 * receiver's own only if its counters show that it paused its switch or discarded.
 */
#include <inttypes.h>

#include "analyzer/core/judged.h"
#include "analyzer/core/measure.h"
#include "analyzer/measures/np/one_receiver.h"
#include "analyzer/source/flow_control.h"
#include "common/roce/psn.h"

#define ACKS_KEPT 16384U
#define ACKS_MIN 8U
#define CHART_POINTS_MAX 32U
#define BEHIND 0.95    /* of the load: a pace that is surely below this has met a limit */
#define KEPT_UP 0.85   /* and one that is surely above this has not */
#define WIDTH_MAX 0.25 /* of a figure's interval */

struct drained_qp {
    int64_t acked;
    uint64_t acked_ns;
};

struct drain {
    struct drained_qp *qps;
    uint64_t packets, bytes, first_ns, last_ns; /* that were sent */
    double acked;
    size_t count;
    /* Of each ACK: its time, and all packets acknowledged by then. */
    double times_ns[ACKS_KEPT], counts[ACKS_KEPT];
};

static int drain_begin(void *state, const struct source_trial *trial)
{
    ((struct drain *)state)->qps = TRIAL_ARRAY(struct drained_qp, trial->flow_count);
    return 0;
}

static void take_ack(struct drain *drain, const struct source_trial *trial,
                     const struct record *ack)
{
    struct drained_qp *qp = &drain->qps[ack->flow];
    int32_t more =
        psn_diff(ack->psn, psn_add(trial->flows[ack->flow].first_psn, (uint64_t)qp->acked)) + 1;

    if (more <= 0)
        return;
    *qp = (struct drained_qp){ qp->acked + more, ack->time_ns };
    drain->times_ns[drain->count] = (double)ack->time_ns;
    drain->counts[drain->count++] = drain->acked += more;
}

static int drain_records(void *state, const struct source_trial *trial,
                         const struct record *records, size_t count)
{
    struct drain *drain = state;

    /* The load must be of the same time as the ACKs that are kept. */
    for (const struct record *r = records; r < records + count && drain->count < ACKS_KEPT; r++) {
        if (!judged_record(trial, r) || !record_on_wire(r) ||
            !judged_end(trial, r->flow, SIDE_RESPONDER))
            continue;
        if (r->kind == RECORD_SENT) {
            drain->first_ns = drain->packets++ ? drain->first_ns : r->time_ns;
            drain->last_ns = judged_time_ns(trial, r);
            drain->bytes += r->wire_bytes;
        } else if (r->opcode == ROCE_ACK && roce_syndrome_is_ack(r->syndrome)) {
            take_ack(drain, trial, r);
        }
    }
    return 0;
}

/* After a QP's first loss its packets still take their turn, but are no longer acknowledged. */
static size_t whole_acks(const struct drain *drain, const struct source_trial *trial)
{
    uint64_t until_ns = TIME_NEVER;
    size_t count = drain->count;

    for (uint32_t f = 0; f < trial->flow_count; f++)
        if (!judged_conf(trial, f)->crowd)
            until_ns = min_u64(until_ns, drain->qps[f].acked_ns);
    while (count && drain->times_ns[count - 1] > (double)until_ns)
        count--;
    return count;
}

/* From the first ACK to the last. Either may be off by as much as others stray from that line. */
static struct estimate pace_bps(const struct drain *drain, size_t first, size_t end)
{
    double span_ns = drain->times_ns[end - 1] - drain->times_ns[first];
    double packets = drain->counts[end - 1] - drain->counts[first], early_ns = 0, late_ns = 0;
    double bits = packets * 8e9 * (double)drain->bytes / (double)drain->packets;

    for (size_t i = first; i < end; i++) {
        double stray_ns = drain->times_ns[i] - drain->times_ns[first] -
                          (drain->counts[i] - drain->counts[first]) / packets * span_ns;

        early_ns = fmax(early_ns, -stray_ns);
        late_ns = fmax(late_ns, stray_ns);
    }
    double margin_ns = early_ns + late_ns + span_ns / packets;

    return (struct estimate){ round(bits / fmax(span_ns, 1)),
                              floor(bits / fmax(span_ns + margin_ns, 1)),
                              ceil(bits / fmax(span_ns - margin_ns, 1)) };
}

static void draw(const struct drain *drain, size_t end, double load_bps, struct result *result)
{
    json_t *chart =
        chart_add(result, "Pace of the receiver's ACKs",
                  "A host that keeps up acknowledges data as fast as it is offered.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", false });
    json_t *acked = chart_curve(chart, "acknowledged", CHART_MARKED);
    json_t *offered = chart_curve(chart, "offered", CHART_LINE);
    size_t step = max_u64(end / CHART_POINTS_MAX, ACKS_MIN / 2);

    for (size_t i = step; i < end; i += step) {
        chart_point(acked, drain->times_ns[i], pace_bps(drain, i - step, i + 1).value);
        chart_point(offered, drain->times_ns[i], load_bps);
    }
    exhibit_chart(result, NP_DRAIN_RATE, chart, ON_Y(1));
}

static void report_limit(struct estimate pace, struct flow_control nic, struct topic topic,
                         struct result *result)
{
    const char *text = quantity(pace.value, "bit/s");

    if (!pause_seen(nic.sent) && !nic.discards) {
        result_undetermined(
            result, topic,
            textf("data was acknowledged at only %s, but no counter of the NIC shows "
                  "a pause or a discard, so the path may be what is slow",
                  text));
        result_headline(result, textf("the receiver NIC or its path takes only %s", text));
        return;
    }
    if (pace.high - pace.low <= WIDTH_MAX * pace.value)
        result_figure(result, topic, pace);
    else
        result_bound(result, topic, pace.low, pace.high, "the burst was too short for its noise");
    result_headline(result,
                    textf("the receiver NIC takes %s, and %s", text,
                          nic.discards ? textf("discarded %" PRIu64 " packets", nic.discards)
                                       : "pauses its switch above that"));
}

static void report_no_limit(struct estimate pace, double load_bps, struct topic topic,
                            struct result *result)
{
    const struct source_trial *trial = result->trial;
    const char *reason =
        textf("it acknowledged data as fast as it came, at %s", quantity(load_bps, "bit/s"));

    /* What it took is a bound even if the tester fell behind, but is then not the highest load. */
    bool spoilt = result->broken & (result->rests_on | INVARIANT_STIMULUS_RATE);

    if (pace.low < KEPT_UP * load_bps)
        result_undetermined(result, topic, "its ACKs came too unevenly to tell their pace");
    else if (trial->tags.highest || load_bps >= KEPT_UP * (double)trial->plan->link_bps)
        result_bound(result, topic, fmin(pace.low, load_bps), NAN, reason)->at_highest_load =
            !spoilt;
    else
        result_bound(result, topic, fmin(pace.low, load_bps), NAN,
                     textf("%s, but the link is faster", reason));
    result_headline(result,
                    textf("the receiver NIC takes at least %s", quantity(pace.low, "bit/s")));
}

static int drain_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct drain *drain = state;
    const struct plan_end *ends = trial->plan->flows[0].end;
    struct topic topic = parameter_topic(NP_DRAIN_RATE, channel_name(trial, 0));
    size_t end = whole_acks(drain, trial);

    if (!require_one_receiver(trial, NP_DRAIN_RATE, result))
        return 0;
    if (end < ACKS_MIN) {
        result_undetermined(result, topic, "too few packets were acknowledged in a row");
        return 0;
    }
    struct estimate pace = pace_bps(drain, end / 8, end);
    struct flow_control nic = flow_control_at(trial, &ends[SIDE_RESPONDER]);
    /* Pauses hold the tester to the receiver's pace, and otherwise only the tester holds itself. */
    double load_bps =
        result->broken & INVARIANT_NO_PAUSE
            ? (double)plan_peak_bps(trial->plan)
            : (double)drain->bytes * 8e9 / fmax((double)(drain->last_ns - drain->first_ns), 1);
    bool limited =
        pace.high < BEHIND * load_bps || (nic.discards && pace.value < BEHIND * load_bps);

    result_observed(result, "drain",
                    json_pack("{so so sb sb}", "pace_bps", number_json(pace.value), "least_bps",
                              number_json(pace.low), "limited", limited, "discards",
                              nic.discards > 0));
    draw(drain, end, load_bps, result);
    exhibit_seen(
        result, NP_DRAIN_RATE,
        textf("Data was offered at %s and acknowledged at %s, and the NIC's own counters show %s.",
              quantity(load_bps, "bit/s"), quantity(pace.value, "bit/s"),
              nic.discards           ? textf("%" PRIu64 " discards", nic.discards)
              : pause_seen(nic.sent) ? "that it paused its switch"
                                     : "no pause or discard"));
    if (limited)
        report_limit(pace, nic, topic, result);
    else
        report_no_limit(pace, load_bps, topic, result);
    return 0;
}

const struct measure measure_drain = {
    .name = "drain",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED,
    .per_trial = true,
    .state_bytes = sizeof(struct drain),
    .begin_trial = drain_begin,
    .records = drain_records,
    .end_trial = drain_end,
};
