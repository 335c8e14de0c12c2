/* Each QP's rate, marks, CNPs, NAKs and delay, from whatever the tester saw of it. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analyzer/core/measure.h"
#include "common/plan/plan.h"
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

struct sight {
    uint64_t bytes, marks, cnps, naks;
};

struct qp {
    struct sight sent, received; /* where both ends are ours, each frame is in both */
    uint64_t completions;
    uint64_t delay_sums_ns[DELAY_KINDS], delay_counts[DELAY_KINDS];
    uint64_t asked_ns; /* one packet at a time is timed to its ACK */
    uint32_t asked_psn, flow;
    bool asking;
    double bytes; /* at the end: the best evidence of its load */
};

struct by_qp {
    struct qp *qps;
    uint64_t last_ns;
    uint64_t starts_ns[TESTBED_HOSTS_MAX]; /* stamps count from their host's time 0 */
    struct histogram delays[DELAY_KINDS];
};

static void by_qp_close(void *state)
{
    struct by_qp *by_qp = state;

    free(by_qp->qps);
    by_qp->qps = NULL;
}

static int by_qp_begin(void *state, const struct source_trial *trial)
{
    struct by_qp *by_qp = memset(state, 0, sizeof(*by_qp));

    for (size_t i = 0; i < TESTBED_HOSTS_MAX; i++)
        by_qp->starts_ns[i] =
            member_count(json_array_get(json_object_get(trial->info, "hosts"), i), "start_ns");
    by_qp->qps = calloc(trial->flow_count + 1, sizeof(*by_qp->qps));
    return by_qp->qps ? 0 : -ENOMEM;
}

static void add_delay(struct by_qp *by_qp, struct qp *qp, enum delay_kind kind, uint64_t delay_ns)
{
    histogram_add(&by_qp->delays[kind], delay_ns);
    qp->delay_sums_ns[kind] += delay_ns;
    qp->delay_counts[kind]++;
}

static void time_frame(struct by_qp *by_qp, const struct plan *plan, struct qp *qp,
                       const struct record *frame)
{
    const struct plan_end *ends = plan->flows[frame->flow].end;

    if (frame->kind == RECORD_SENT) {
        if (!qp->asking && frame->flags & RECORD_ACK_REQ) {
            qp->asking = true;
            qp->asked_psn = frame->psn;
            qp->asked_ns = frame->time_ns;
        }
    } else if (frame->flags & RECORD_STAMPED) {
        uint64_t arrival_ns = frame->time_ns + by_qp->starts_ns[ends[0].host];

        if (ends[0].host == ends[1].host && arrival_ns >= frame->aux)
            add_delay(by_qp, qp, DELAY_ONE_WAY, arrival_ns - frame->aux);
    } else if (qp->asking && frame->opcode == ROCE_ACK) {
        bool ack = roce_syndrome_is_ack(frame->syndrome);

        if (ack && frame->psn == qp->asked_psn && frame->time_ns >= qp->asked_ns)
            add_delay(by_qp, qp, DELAY_ROUND_TRIP, frame->time_ns - qp->asked_ns);
        qp->asking = ack && psn_diff(frame->psn, qp->asked_psn) < 0;
    }
}

static void count_frames(struct sight *sight, const struct record *record)
{
    if (record_is_data(record)) {
        sight->bytes += record_bytes(record);
        sight->marks += record_is_ce(record) ? record_packets(record) : 0;
    }
    sight->cnps += record->opcode == ROCE_CNP;
    sight->naks += record->opcode == ROCE_ACK && !roce_syndrome_is_ack(record->syndrome);
}

static int by_qp_records(void *state, const struct source_trial *trial,
                         const struct record *records, size_t count)
{
    struct by_qp *by_qp = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (record->flow == FLOW_NONE)
            continue;
        struct qp *qp = &by_qp->qps[record->flow];

        by_qp->last_ns = record->time_ns;
        if (record_holds_frames(record))
            count_frames(record_was_sent(record) ? &qp->sent : &qp->received, record);
        if (record_on_wire(record))
            time_frame(by_qp, trial->plan, qp, record);
        if (record->kind == RECORD_VERBS && record->opcode == VERBS_COMPLETED &&
            !record->syndrome) {
            qp->completions++;
            add_delay(by_qp, qp, DELAY_COMPLETION, record->aux);
        }
    }
    return 0;
}

static double load_bytes(const struct plan *plan, const struct qp *qp)
{
    const struct plan_flow *flow = &plan->flows[qp->flow];

    if (!flow->end[0].emulated && !flow->end[1].emulated)
        return (double)qp->completions * plan->groups[flow->group].conf.message_bytes;
    return (double)(qp->received.bytes ? qp->received.bytes : qp->sent.bytes);
}

static int busier_first(const void *left, const void *right)
{
    const struct qp *a = left, *b = right;

    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : (a->flow > b->flow ? 1 : -1);
}

/* Moves those that showed anything to the front, the busiest first, and counts them. */
static size_t rank(struct qp *qps, const struct source_trial *trial)
{
    size_t active = 0;

    for (uint32_t i = 0; i < trial->flow_count; i++) {
        struct qp *qp = &qps[i];

        qp->flow = i;
        qp->bytes = load_bytes(trial->plan, qp);
        if (qp->bytes > 0 || qp->sent.cnps + qp->sent.naks + qp->received.cnps + qp->received.naks)
            qps[active++] = *qp;
    }
    qsort(qps, active, sizeof(*qps), busier_first);
    return active;
}

static json_t *describe_qp(const struct source_trial *trial, const struct qp *qp, uint64_t span_ns,
                           enum delay_kind kind)
{
    const struct trace_flow *flow = &trial->flows[qp->flow];
    char requester[ROCE_IP_TEXT_MAX], responder[ROCE_IP_TEXT_MAX];
    uint64_t samples = qp->delay_counts[kind];

    return json_pack("{si ss ss ss si si so sI sI sI so*}", "flow", (int)qp->flow, "group",
                     trial->plan->groups[trial->plan->flows[qp->flow].group].conf.name, "requester",
                     roce_ip_format(&flow->requester_ip, requester), "responder",
                     roce_ip_format(&flow->responder_ip, responder), "requester_qpn",
                     (int)flow->requester_qpn, "responder_qpn", (int)flow->responder_qpn,
                     "rate_bps", number_json(round(qp->bytes * 8e9 / (double)span_ns)), "marks",
                     (json_int_t)max_u64(qp->sent.marks, qp->received.marks), "cnps",
                     (json_int_t)max_u64(qp->sent.cnps, qp->received.cnps), "naks",
                     (json_int_t)max_u64(qp->sent.naks, qp->received.naks), "delay_ns",
                     samples ? json_integer((json_int_t)(qp->delay_sums_ns[kind] / samples))
                             : NULL);
}

static json_t *describe_delay(const struct histogram *delays, enum delay_kind kind)
{
    static const char *const names[] = { "one way", "round trip", "post to completion" };

    if (!delays->count)
        return NULL;
    return json_pack("{ss so so sI}", "kind", names[kind], "median_ns",
                     number_json(round(histogram_percentile(delays, 0.5).value)), "p99_ns",
                     number_json(round(histogram_percentile(delays, 0.99).value)), "samples",
                     (json_int_t)delays->count);
}

static void tabulate(struct result *result, const json_t *qps)
{
    json_t *qp, *rows = result_table(result, "The busiest QPs",
                                     json_pack("[[ss][ss][ss][ss][ss][ss][ss]]", "Flow", "",
                                               "Requester", "", "Rate", "bit/s", "Marks", "",
                                               "CNPs", "", "NAKs", "", "Mean delay", "ns"));
    size_t i;

    json_array_foreach (qps, i, qp)
        json_array_append_new(
            rows, json_pack("[OOOOOOO?]", json_object_get(qp, "flow"),
                            json_object_get(qp, "requester"), json_object_get(qp, "rate_bps"),
                            json_object_get(qp, "marks"), json_object_get(qp, "cnps"),
                            json_object_get(qp, "naks"), json_object_get(qp, "delay_ns")));
}

static int by_qp_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct by_qp *by_qp = state;
    uint64_t span_ns = max_u64(trial->stop_ns == TIME_NEVER ? by_qp->last_ns : trial->stop_ns, 1);
    size_t active = rank(by_qp->qps, trial);
    enum delay_kind kind = DELAY_ONE_WAY;
    json_t *qps = json_array();

    while (kind < DELAY_COMPLETION && !by_qp->delays[kind].count)
        kind++;
    for (size_t i = 0; i < min_u64(active, ROWS_MAX); i++)
        json_array_append_new(qps, describe_qp(trial, &by_qp->qps[i], span_ns, kind));
    tabulate(result, qps);
    result_observed(result, "by_qp",
                    json_pack("{sI so* so}", "active_qps", (json_int_t)active, "delay",
                              describe_delay(&by_qp->delays[kind], kind), "qps", qps));
    by_qp_close(by_qp);
    return 0;
}

const struct measure measure_by_qp = {
    .name = "by_qp",
    .reads_bins = true,
    .live = true,
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .state_bytes = sizeof(struct by_qp),
    .begin_trial = by_qp_begin,
    .records = by_qp_records,
    .end_trial = by_qp_end,
    .close = by_qp_close,
};
