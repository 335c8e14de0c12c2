/* Each QP's rate, marks, CNPs, NAKs and delay, from whatever the tester saw of it. */
#include "analyzer/core/judged.h"
#include "analyzer/core/measure.h"
#include "analyzer/measures/traffic/traffic.h"
#include "common/roce/psn.h"
#include "common/trace/bin.h"

#define ROWS_MAX 256U

/* The first that has samples is the one reported. */
enum delay_kind {
    DELAY_ONE_WAY,
    DELAY_ROUND_TRIP,
    DELAY_COMPLETION,
    DELAY_KINDS
};

struct qp_counts {
    uint64_t bytes, marks, cnps, naks;
};

struct qp_state {
    struct qp_counts sent, received; /* where both ends are ours, each frame is in both */
    uint64_t completions;
    uint64_t delay_sums_ns[DELAY_KINDS], delay_counts[DELAY_KINDS];
    uint64_t asked_ns; /* one packet at a time is timed to its ACK */
    uint32_t asked_psn, flow;
    bool asking;
    double bytes; /* at the end: the best evidence of its load */
};

struct by_qp {
    struct qp_state *qps;
    uint64_t last_ns;
    struct histogram delays[DELAY_KINDS];
};

static int by_qp_begin(void *state, const struct source_trial *trial)
{
    ((struct by_qp *)state)->qps = TRIAL_ARRAY(struct qp_state, trial->flow_count);
    return 0;
}

static void add_delay(struct by_qp *by_qp, struct qp_state *qp, enum delay_kind kind,
                      uint64_t delay_ns)
{
    histogram_add(&by_qp->delays[kind], delay_ns);
    qp->delay_sums_ns[kind] += delay_ns;
    qp->delay_counts[kind]++;
}

static void time_frame(struct by_qp *by_qp, const struct source_trial *trial, struct qp_state *qp,
                       const struct record *frame)
{
    const struct plan_end *ends = trial->plan->flows[frame->flow].end;

    if (frame->kind == RECORD_SENT) {
        if (!qp->asking && frame->flags & RECORD_ACK_REQ) {
            qp->asking = true;
            qp->asked_psn = frame->psn;
            qp->asked_ns = frame->time_ns;
        }
    } else if (frame->flags & RECORD_STAMPED) {
        /* A stamp is a time on its host's own clock. */
        uint64_t arrival_ns = frame->time_ns + trial->reports.start_ns[ends[0].host];

        if (ends[0].host == ends[1].host && arrival_ns >= frame->aux)
            add_delay(by_qp, qp, DELAY_ONE_WAY, arrival_ns - frame->aux);
    } else if (qp->asking && frame->opcode == ROCE_ACK) {
        bool ack = roce_syndrome_is_ack(frame->syndrome);

        if (ack && frame->psn == qp->asked_psn && frame->time_ns >= qp->asked_ns)
            add_delay(by_qp, qp, DELAY_ROUND_TRIP, frame->time_ns - qp->asked_ns);
        qp->asking = ack && psn_diff(frame->psn, qp->asked_psn) < 0;
    }
}

static void count_frames(struct qp_counts *counts, const struct record *record)
{
    if (record_is_data(record)) {
        counts->bytes += record_bytes(record);
        counts->marks += record_is_ce(record) ? record_packets(record) : 0;
    }
    counts->cnps += record->opcode == ROCE_CNP;
    counts->naks += record->opcode == ROCE_ACK && !roce_syndrome_is_ack(record->syndrome);
}

static int by_qp_records(void *state, const struct source_trial *trial,
                         const struct record *records, size_t count)
{
    struct by_qp *by_qp = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (record->flow == FLOW_NONE)
            continue;
        struct qp_state *qp = &by_qp->qps[record->flow];

        by_qp->last_ns = record->time_ns;
        if (record_holds_frames(record))
            count_frames(record_was_sent(record) ? &qp->sent : &qp->received, record);
        if (record_on_wire(record))
            time_frame(by_qp, trial, qp, record);
        if (record->kind == RECORD_VERBS && record->opcode == VERBS_COMPLETED &&
            !record->syndrome) {
            qp->completions++;
            add_delay(by_qp, qp, DELAY_COMPLETION, record->aux);
        }
    }
    return 0;
}

static double load_bytes(const struct plan *plan, const struct qp_state *qp)
{
    const struct plan_flow *flow = &plan->flows[qp->flow];

    if (!flow->end[0].emulated && !flow->end[1].emulated)
        return (double)qp->completions * plan->groups[flow->group].conf.message_bytes;
    return (double)(qp->received.bytes ? qp->received.bytes : qp->sent.bytes);
}

static int busier_first(const void *left, const void *right)
{
    const struct qp_state *a = left, *b = right;

    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : (a->flow > b->flow ? 1 : -1);
}

/* Moves those that showed anything to the front, the busiest first, and counts them. */
static size_t rank(struct qp_state *qps, const struct source_trial *trial)
{
    size_t active = 0;

    for (uint32_t i = 0; i < trial->flow_count; i++) {
        struct qp_state *qp = &qps[i];

        qp->flow = i;
        qp->bytes = load_bytes(trial->plan, qp);
        if (qp->bytes > 0 || qp->sent.cnps + qp->sent.naks + qp->received.cnps + qp->received.naks)
            qps[active++] = *qp;
    }
    qsort(qps, active, sizeof(*qps), busier_first);
    return active;
}

static struct qp_row row_of(const struct source_trial *trial, const struct qp_state *qp,
                            uint64_t span_ns, enum delay_kind kind)
{
    char address[ROCE_IP_TEXT_MAX];

    return (struct qp_row){
        .flow = qp->flow,
        .requester_qpn = trial->flows[qp->flow].requester_qpn,
        .group = textf("%s", judged_conf(trial, qp->flow)->name),
        .requester = textf("%s", roce_ip_format(&trial->flows[qp->flow].requester_ip, address)),
        .marks = max_u64(qp->sent.marks, qp->received.marks),
        .cnps = max_u64(qp->sent.cnps, qp->received.cnps),
        .naks = max_u64(qp->sent.naks, qp->received.naks),
        .rate_bps = round(qp->bytes * 8e9 / (double)span_ns),
        .delay_ns = floor((double)qp->delay_sums_ns[kind] / (double)qp->delay_counts[kind]),
    };
}

static json_t *row_json(const struct qp_row *row, const struct trace_flow *flow)
{
    char responder[ROCE_IP_TEXT_MAX];

    return json_pack(
        "{si ss ss ss si si so sI sI sI so*}", "flow", row->flow, "group", row->group, "requester",
        row->requester, "responder", roce_ip_format(&flow->responder_ip, responder),
        "requester_qpn", row->requester_qpn, "responder_qpn", flow->responder_qpn, "rate_bps",
        number_json(row->rate_bps), "marks", (json_int_t)row->marks, "cnps", (json_int_t)row->cnps,
        "naks", (json_int_t)row->naks, "delay_ns", finite_json(row->delay_ns));
}

static void describe_delay(struct qp_overview *qps, const struct histogram *delays,
                           enum delay_kind kind)
{
    static const char *const names[] = { "one way", "round trip", "post to completion" };

    qps->delay_kind = names[kind];
    qps->median_ns = round(histogram_percentile(delays, 0.5).value);
    qps->p99_ns = round(histogram_percentile(delays, 0.99).value);
    qps->delay_json =
        json_pack("{ss so so sI}", "kind", names[kind], "median_ns", number_json(qps->median_ns),
                  "p99_ns", number_json(qps->p99_ns), "samples", (json_int_t)delays->count);
}

static void tabulate(struct result *result, const struct qp_row *qps)
{
    json_t *rows = result_table(result, "The busiest QPs",
                                json_pack("[[ss][ss][ss][ss][ss][ss][ss]]", "Flow", "", "Requester",
                                          "", "Rate", "bit/s", "Marks", "", "CNPs", "", "NAKs", "",
                                          "Mean delay", "ns"));

    EACH (qp, qps)
        json_array_append_new(rows, json_pack("[isoIIIo]", qp->flow, qp->requester,
                                              number_json(qp->rate_bps), (json_int_t)qp->marks,
                                              (json_int_t)qp->cnps, (json_int_t)qp->naks,
                                              number_json(qp->delay_ns)));
}

static int by_qp_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct by_qp *by_qp = state;
    uint64_t span_ns = max_u64(trial->stop_ns == TIME_NEVER ? by_qp->last_ns : trial->stop_ns, 1);
    struct qp_overview *qps = ARENA_NEW(struct qp_overview, .active_qps = rank(by_qp->qps, trial));
    enum delay_kind kind = DELAY_ONE_WAY;

    while (kind < DELAY_COMPLETION && !by_qp->delays[kind].count)
        kind++;
    if (by_qp->delays[kind].count)
        describe_delay(qps, &by_qp->delays[kind], kind);
    for (size_t i = 0; i < min_u64(qps->active_qps, ROWS_MAX); i++)
        APPEND(qps->rows, row_of(trial, &by_qp->qps[i], span_ns, kind));
    qps->rows_json = ARRAY_OF(row, qps->rows, row_json(row, &trial->flows[row->flow]));
    tabulate(result, qps->rows);
    result_observed(result, "by_qp",
                    json_pack("{sI so* so}", "active_qps", (json_int_t)qps->active_qps, "delay",
                              qps->delay_json, "qps", qps->rows_json));
    result->qps = qps;
    return 0;
}

const struct measure measure_by_qp = {
    .name = "by_qp",
    .reads_bins = true,
    .live = true,
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .per_trial = true,
    .state_bytes = sizeof(struct by_qp),
    .begin_trial = by_qp_begin,
    .records = by_qp_records,
    .end_trial = by_qp_end,
};
