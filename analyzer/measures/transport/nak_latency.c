/* The time from the packet that reveals a gap to its NAK, above an ACK's round trip. */
#include "analyzer/measures/transport/delay.h"

struct gap_watch {
    struct timed_request timed;
    uint32_t expected_psn, gap_psn;
    uint64_t revealed_ns; /* when the first packet beyond `gap_psn` left; 0 once it is NAKed */
    bool in_gap;
};

struct nak_latency {
    struct gap_watch *qps;
    struct delay delay;
};

static int nak_latency_begin(void *state, const struct source_trial *trial)
{
    struct nak_latency *latency = state;

    latency->qps = TRIAL_ARRAY(struct gap_watch, trial->flow_count);
    for (size_t f = 0; f < trial->flow_count; f++)
        latency->qps[f].expected_psn = trial->flows[f].first_psn;
    return 0;
}

static void take_request(struct gap_watch *qp, const struct source_trial *trial,
                         const struct record *record)
{
    int32_t ahead = psn_diff(record->psn, qp->expected_psn);
    uint64_t time_ns = judged_time_ns(trial, record);

    if (!ahead) {
        /* With no resends, a packet that fills a NAKed gap travels alone. */
        if (qp->in_gap && !qp->revealed_ns && judged_conf(trial, record->flow)->open_loop) {
            qp->timed.alone_ns = time_ns;
            qp->timed.alone_psn = record->psn;
        }
        qp->expected_psn = psn_add(qp->expected_psn, 1);
        qp->in_gap = false;
    } else if (ahead > 0 && !qp->in_gap) {
        qp->gap_psn = qp->expected_psn;
        qp->revealed_ns = time_ns;
        qp->in_gap = true;
    }
}

static void take_nak(struct nak_latency *latency, const struct source_trial *trial,
                     const struct record *record)
{
    struct gap_watch *qp = &latency->qps[record->flow];

    if (qp->revealed_ns && record->psn == qp->gap_psn)
        delay_add(&latency->delay.others, trial, qp->revealed_ns, record);
    latency->delay.flow = record->flow;
    qp->revealed_ns = 0;
}

static int nak_latency_records(void *state, const struct source_trial *trial,
                               const struct record *records, size_t count)
{
    struct nak_latency *latency = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (!judged_record(trial, record) || !judged_end(trial, record->flow, SIDE_RESPONDER) ||
            judged_conf(trial, record->flow)->verb == ROCE_VERB_READ)
            continue;

        struct gap_watch *qp = &latency->qps[record->flow];

        delay_take_frame(&latency->delay, &qp->timed, trial, record);
        if (!record_on_wire(record) || record->flags & RECORD_ICRC_BAD)
            continue;
        if (record->kind == RECORD_SENT)
            take_request(qp, trial, record);
        else if (record->opcode == ROCE_ACK && record->syndrome == ROCE_SYNDROME_NAK_SEQUENCE)
            take_nak(latency, trial, record);
    }
    return 0;
}

static int nak_latency_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct delay *delay = &((struct nak_latency *)state)->delay;

    delay_report(delay,
                 (struct delay_names){ NP_NAK_LATENCY, "nak_round_trip", "NAK",
                                       "the receiver NIC's NAK comes" },
                 channel_name(trial, 2 * (size_t)delay->flow), result);
    return 0;
}

/* Each packet's true departure is in its record, so the pacing does not bear on it. */
const struct measure measure_nak_latency = {
    .name = "nak_latency",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_NO_PAUSE | INVARIANT_DEVICE_ANSWERED,
    .per_trial = true,
    .state_bytes = sizeof(struct nak_latency),
    .begin_trial = nak_latency_begin,
    .records = nak_latency_records,
    .end_trial = nak_latency_end,
};
