/* The gates that ask what got through: reach (G1), mtu (G2) and quiet (G4). */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "analyzer/core/judged.h"
#include "analyzer/measures/path/gate.h"
#include "common/roce/psn.h"

#define RESTS_ON (INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED | INVARIANT_RUN_COMPLETED)

struct flow_passage {
    uint64_t posted, completed; /* of a NIC's requester */
    uint32_t asked_psn;         /* the last for which our requester wanted an answer */
    bool tried, waiting, answered;
};

struct passage {
    struct flow_passage *flows;
    uint64_t answers, naks, marks, cnps, errors;
};

static void passage_close(void *state)
{
    free(((struct passage *)state)->flows);
}

static int passage_begin(void *state, const struct source_trial *trial)
{
    struct passage *passage = state;

    passage_close(passage);
    *passage = (struct passage){ .flows = calloc(trial->flow_count, sizeof(*passage->flows)) };
    return passage->flows ? 0 : -ENOMEM;
}

static void take_answer(struct passage *passage, struct flow_passage *flow)
{
    passage->answers++;
    flow->answered = true;
}

static void take_step(struct passage *passage, struct flow_passage *flow, const struct record *step)
{
    flow->tried |= step->opcode == VERBS_POSTED;
    flow->posted += step->opcode == VERBS_POSTED;
    if (step->opcode != VERBS_COMPLETED)
        return;
    flow->completed++;
    if (step->syndrome)
        passage->errors++;
    else
        take_answer(passage, flow);
}

static void take_sent(struct passage *passage, struct flow_passage *flow,
                      const struct source_trial *trial, const struct record *record)
{
    bool requester_is_nic = judged_end(trial, record->flow, SIDE_REQUESTER);

    /* perftest shows no completions, but fails the trial unless our answers reach it. */
    if (trial->plan->flows[record->flow].end[SIDE_REQUESTER].perftest &&
        roce_is(record->opcode, ROCE_IS_RESPONSE) && roce_syndrome_is_ack(record->syndrome)) {
        flow->tried = true;
        take_answer(passage, flow);
    }
    if (roce_is(record->opcode, ROCE_IS_REQUEST) && record->flags & RECORD_ACK_REQ) {
        flow->tried = flow->waiting = true;
        flow->asked_psn = record->psn;
    }
    passage->naks +=
        requester_is_nic && record->opcode == ROCE_ACK && !roce_syndrome_is_ack(record->syndrome);
}

static void take_received(struct passage *passage, struct flow_passage *flow,
                          const struct record *record)
{
    passage->marks += record_is_ce(record);
    passage->cnps += record->opcode == ROCE_CNP;
    if (!roce_is(record->opcode, ROCE_IS_RESPONSE))
        return;
    if (!roce_syndrome_is_ack(record->syndrome)) {
        passage->naks++;
        return;
    }
    take_answer(passage, flow);
    flow->waiting &= psn_diff(record->psn, flow->asked_psn) < 0;
}

static int passage_records(void *state, const struct source_trial *trial,
                           const struct record *records, size_t count)
{
    struct passage *passage = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (!judged_record(trial, record))
            continue;

        struct flow_passage *flow = &passage->flows[record->flow];

        if (record->kind == RECORD_VERBS)
            take_step(passage, flow, record);
        else if (record->kind == RECORD_SENT)
            take_sent(passage, flow, trial, record);
        else
            take_received(passage, flow, record);
    }
    return 0;
}

static int reach_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct passage *passage = state;
    struct phrase key = gate_key(trial, "both_ways");

    result_flag(result, (struct topic){ key.text, "", "requests were acknowledged", NULL },
                passage->answers > 0);
    if (passage->answers) {
        result_headline(result, "RoCE passes both ways");
        return 0;
    }
    result_finding(
        result,
        (struct finding){
            .role = ROLE_PATH,
            .device = "",
            .key = key.text,
            .summary = "carries RoCE, but no request on it succeeds",
            .evidence =
                textf("Frames reached the tester, yet no request was acknowledged to "
                      "its sender. There were %" PRIu64 " NAKs and %" PRIu64 " failed completions.",
                      passage->naks, passage->errors),
            .remedy = "Check the way back: routes, gateway_mac, the VLAN, and filters on UDP port "
                      "4791.",
        });
    return 0;
}

static void report_mtu_short(struct result *result, const char *key, uint32_t passed, uint32_t lost)
{
    result_finding(
        result,
        (struct finding){
            .role = ROLE_PATH,
            .device = "",
            .key = key,
            .summary = textf("passes packets of %u bytes but not of %u", passed, lost),
            .trigger.mtu_bytes = lost,
            .evidence = textf("A packet with %u bytes of payload was acknowledged. One with "
                              "%u, on a QP of its own, never was.",
                              passed, lost),
            .remedy = "Raise the Ethernet MTU of every port on the path to the RoCE MTU plus 100 "
                      "bytes, or lower the testbed's link.mtu.",
        });
}

static int mtu_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct passage *passage = state;
    struct phrase key = gate_key(trial, "mtu");
    struct topic topic = { key.text, "bytes", "the largest payload that passed", NULL };
    uint32_t passed = 0, lost = UINT32_MAX;

    /* Those that passed come first: only a size above them all can be too large. */
    for (int answered = 1; answered >= 0; answered--) {
        for (uint32_t f = 0; f < trial->flow_count; f++) {
            uint64_t bytes = min_u64(judged_conf(trial, f)->message_bytes, trial->plan->mtu_bytes);

            if (!passage->flows[f].tried || passage->flows[f].answered != answered)
                continue;
            if (answered)
                passed = (uint32_t)max_u64(passed, bytes);
            else if (bytes > passed)
                lost = (uint32_t)min_u64(lost, bytes);
        }
    }
    if (!passage->answers) {
        result_undetermined(result, topic, "no packet of any size was acknowledged");
        return 0;
    }
    result_figure(result, topic, estimate_around(passed, 0));
    result_observed(result, "largest_mtu", json_integer(passed));
    result_headline(result, textf("packets with up to %u bytes of payload pass", passed));
    if (lost != UINT32_MAX)
        report_mtu_short(result, key.text, passed, lost);
    return 0;
}

static int quiet_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct passage *passage = state;
    struct phrase key = gate_key(trial, "quiet");
    uint64_t stuck = 0;

    for (const struct flow_passage *f = passage->flows; f < passage->flows + trial->flow_count; f++)
        stuck += f->waiting || f->completed < f->posted;

    bool quiet = !(stuck | passage->naks | passage->errors | passage->marks | passage->cnps);

    result_flag(result, (struct topic){ key.text, "", "a light load met no congestion", NULL },
                quiet);
    if (quiet && trial->plan->role == ROLE_E2E)
        result_headline(result, "every message completed; no frame was seen to judge");
    else if (quiet)
        result_headline(result, "there was no loss, NAK, CE mark or CNP");
    else
        result_finding(
            result,
            (struct finding){
                .role = ROLE_PATH,
                .device = "",
                .key = key.text,
                .summary = "shows loss or congestion under a light load",
                .evidence = textf(
                    "There were %" PRIu64 " NAKs, %" PRIu64 " CE marks, %" PRIu64 " CNPs, %" PRIu64
                    " failed completions, and %" PRIu64 " QPs left without an answer.",
                    passage->naks, passage->marks, passage->cnps, passage->errors, stuck),
                .remedy = "Look for other traffic on the path, for link errors, and for a marking "
                          "threshold near zero. Other tests mean little until this one passes.",
            });
    return 0;
}

#define PASSAGE_MEASURE(label, end)                                                                \
    {                                                                                              \
        .name = (label), .evidence = EVIDENCE_STIMULUS, .invariants = RESTS_ON,                    \
        .state_bytes = sizeof(struct passage), .begin_trial = passage_begin,                       \
        .records = passage_records, .end_trial = (end), .close = passage_close,                    \
    }

const struct measure measure_reach = PASSAGE_MEASURE("reach", reach_end);
const struct measure measure_mtu = PASSAGE_MEASURE("mtu", mtu_end);
const struct measure measure_quiet = PASSAGE_MEASURE("quiet", quiet_end);
