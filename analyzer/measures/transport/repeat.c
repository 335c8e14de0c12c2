/* What a sender repeats after a NAK: all that followed the lost packet, or only that one. */
#include "analyzer/measures/transport/checks.h"

#define VOTES_MIN 3U
#define PACKETS_DRAWN 160U
#define AGREEMENT 0.75
#define SILENCE_TRIPS 2 /* of a NAK's round trip: so long after the resend, no more is coming */

/* Positions count PSNs from the flow's first. */
struct repeating_qp {
    int32_t frontier;        /* after the highest packet that has come */
    int32_t lost, in_flight; /* the NAKed packet, and the frontier when it came again */
    uint64_t naked_ns;       /* 0 unless a NAK awaits its vote */
    uint64_t resent_ns;      /* 0 until the NAKed packet has come again */
};

struct repeat {
    struct repeating_qp *qps;
    unsigned went_back, selected;
    uint32_t drawn_flow;
    size_t drawn;
    int32_t positions[PACKETS_DRAWN]; /* of that flow's first packets, as they came */
};

static int repeat_begin(void *state, const struct source_trial *trial)
{
    ((struct repeat *)state)->qps = TRIAL_ARRAY(struct repeating_qp, trial->flow_count);
    return 0;
}

/* A path that sprays may deliver a resend's second packet first. */
static void take_request(struct repeat *repeat, struct repeating_qp *qp, int32_t position,
                         uint64_t time_ns)
{
    bool is_new = position >= qp->frontier;

    qp->frontier = is_new ? position + 1 : qp->frontier;
    if (!qp->naked_ns || position < qp->lost || (is_new && !qp->resent_ns))
        return;
    if (position == qp->lost) {
        qp->resent_ns = time_ns;
        return;
    }
    repeat->went_back += !is_new && position < qp->in_flight;
    repeat->selected += is_new;
    if (is_new || position < qp->in_flight)
        qp->naked_ns = 0;
}

/* Whatever follows a reply of ours may be that reply's doing. */
static void take_reply(struct repeat *repeat, struct repeating_qp *qp, const struct record *reply,
                       int32_t position)
{
    if (qp->naked_ns && qp->resent_ns)
        repeat->selected +=
            reply->time_ns - qp->resent_ns >= SILENCE_TRIPS * (qp->resent_ns - qp->naked_ns);
    if (qp->resent_ns || reply->syndrome != ROCE_SYNDROME_ACK)
        qp->naked_ns = 0;
    if (reply->syndrome == ROCE_SYNDROME_NAK_SEQUENCE && qp->frontier > position + 1)
        *qp = (struct repeating_qp){ qp->frontier, position, qp->frontier, reply->time_ns, 0 };
}

/* The tester keeps no early packet, so a prompt ACK would make even a selective sender go back. */
static bool tells(const struct flow_conf *conf)
{
    return conf->verb != ROCE_VERB_READ && conf->ack_coalesce > 1;
}

static int repeat_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    struct repeat *repeat = state;

    for (const struct record *r = records; r < records + count; r++) {
        if (r->kind == RECORD_VERBS || !judged_record(trial, r) ||
            !judged_end(trial, r->flow, SIDE_REQUESTER) || !tells(judged_conf(trial, r->flow)))
            continue;

        int32_t position = psn_diff(r->psn, trial->flows[r->flow].first_psn);

        if (r->kind == RECORD_RECEIVED && record_is_data(r)) {
            repeat->drawn_flow = repeat->drawn ? repeat->drawn_flow : r->flow;
            if (r->flow == repeat->drawn_flow && repeat->drawn < PACKETS_DRAWN)
                repeat->positions[repeat->drawn++] = position;
            take_request(repeat, &repeat->qps[r->flow], position, r->time_ns);
        } else if (r->kind == RECORD_SENT && r->opcode == ROCE_ACK && record_on_wire(r)) {
            take_reply(repeat, &repeat->qps[r->flow], r, position);
        }
    }
    return 0;
}

static void draw(const struct repeat *repeat, struct result *result)
{
    json_t *chart =
        chart_add(result, "What is sent again",
                  "Go-back-N repeats a run of PSNs after each loss, and selective repeat only one.",
                  (struct axis){ "packet, in order of arrival", "", false },
                  (struct axis){ "PSN, from the first", "", false });
    json_t *curves[] = { chart_curve(chart, "new", CHART_POINTS),
                         chart_curve(chart, "sent again", CHART_POINTS) };
    int32_t highest = -1;

    for (size_t i = 0; i < repeat->drawn; i++) {
        chart_point(curves[repeat->positions[i] <= highest], (double)i + 1, repeat->positions[i]);
        highest = repeat->positions[i] > highest ? repeat->positions[i] : highest;
    }
    exhibit_chart(result, RP_RECOVERY, chart, NOWHERE);
    exhibit_seen(result, RP_RECOVERY,
                 textf("Of %u NAKs, it answered %u by going back, and %u with one packet.",
                       repeat->went_back + repeat->selected, repeat->went_back, repeat->selected));
}

static int repeat_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct repeat *repeat = state;
    const struct parameter *row = &parameters[RP_RECOVERY];
    struct topic topic = parameter_topic(RP_RECOVERY, channel_name(trial, 1));
    unsigned votes = repeat->went_back + repeat->selected;
    unsigned most = (unsigned)max_u64(repeat->went_back, repeat->selected);
    size_t choice = most == repeat->went_back ? RECOVERY_GO_BACK_N : RECOVERY_SELECTIVE;

    if (most < VOTES_MIN || most < AGREEMENT * votes) {
        result_undetermined(result, topic,
                            textf("after %u NAKs it went back, and after %u it resent one packet",
                                  repeat->went_back, repeat->selected));
        return 0;
    }
    result_choice(result, topic, row->key.choices[choice]);
    draw(repeat, result);
    result_headline(result, textf("after a NAK the sender NIC %s", row->choice_wordings[choice]));
    return 0;
}

const struct measure measure_repeat = {
    .name = "repeat",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_NO_PAUSE | INVARIANT_DEVICE_ANSWERED,
    .per_trial = true,
    .state_bytes = sizeof(struct repeat),
    .begin_trial = repeat_begin,
    .records = repeat_records,
    .end_trial = repeat_end,
};
