/* The gates that ask what got through: reach, mtu and quiet. */
#include <inttypes.h>

#include "analyzer/core/parameter_output.h"
#include "analyzer/measures/path/gate.h"
#include "common/roce/psn.h"

#define RESTS_ON (INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED | INVARIANT_RUN_COMPLETED)

struct gate_flow {
    uint64_t posted, completed; /* of a NIC's requester */
    uint32_t asked_psn;         /* the last for which our requester wanted an answer */
    bool tried, waiting, answered;
};

struct gate {
    struct gate_flow *flows;
    uint64_t requests, answers, naks, marks, cnps, errors;
};

static int gate_begin(void *state, const struct source_trial *trial)
{
    ((struct gate *)state)->flows = TRIAL_ARRAY(struct gate_flow, trial->flow_count);
    return 0;
}

static void take_answer(struct gate *gate, struct gate_flow *flow)
{
    gate->answers++;
    flow->answered = true;
}

static void take_step(struct gate *gate, struct gate_flow *flow, const struct record *step)
{
    if (step->opcode == VERBS_POSTED) {
        flow->tried = true;
        flow->posted++;
        gate->requests++;
    }
    if (step->opcode != VERBS_COMPLETED)
        return;
    flow->completed++;
    if (step->syndrome)
        gate->errors++;
    else
        take_answer(gate, flow);
}

static void take_sent(struct gate *gate, struct gate_flow *flow, const struct source_trial *trial,
                      const struct record *record)
{
    bool requester_is_nic = judged_end(trial, record->flow, SIDE_REQUESTER);

    /* perftest shows no completions, but fails the trial unless our answers reach it. */
    if (trial->plan->flows[record->flow].end[SIDE_REQUESTER].perftest &&
        roce_is(record->opcode, ROCE_IS_RESPONSE) && roce_syndrome_is_ack(record->syndrome)) {
        flow->tried = true;
        take_answer(gate, flow);
    }
    if (roce_is(record->opcode, ROCE_IS_REQUEST) && record->flags & RECORD_ACK_REQ) {
        gate->requests++;
        flow->tried = flow->waiting = true;
        flow->asked_psn = record->psn;
    }
    gate->naks +=
        requester_is_nic && record->opcode == ROCE_ACK && !roce_syndrome_is_ack(record->syndrome);
}

static void take_received(struct gate *gate, struct gate_flow *flow, const struct record *record)
{
    gate->marks += record_is_ce(record);
    gate->cnps += record->opcode == ROCE_CNP;
    if (!roce_is(record->opcode, ROCE_IS_RESPONSE))
        return;
    if (!roce_syndrome_is_ack(record->syndrome)) {
        gate->naks++;
        return;
    }
    take_answer(gate, flow);
    flow->waiting &= psn_diff(record->psn, flow->asked_psn) < 0;
}

/* In open loop our own receiver only records, and the null testbed has none. */
static bool draws_answers(const struct source_trial *trial, uint32_t flow)
{
    const struct flow_conf *conf = judged_conf(trial, flow);

    return !conf->crowd && trial->plan->flows[flow].end[SIDE_RESPONDER].host != PLAN_NO_HOST &&
           !(conf->open_loop && trial->plan->role == ROLE_CP);
}

/* Leaves the gate without a verdict if no flow can test it, and returns whether so. */
static bool is_untested(const struct source_trial *trial, struct topic topic, struct result *result)
{
    static const char why[] = "no flow's requests are to be answered; the gates need a receiver, "
                              "and flows that are neither a crowd nor in open loop";

    for (uint32_t f = 0; f < trial->flow_count; f++)
        if (draws_answers(trial, f))
            return false;
    result_undetermined(result, topic, why);
    result_undecided(result, why);
    return true;
}

static int gate_records(void *state, const struct source_trial *trial, const struct record *records,
                        size_t count)
{
    struct gate *gate = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (!judged_record(trial, record) || !draws_answers(trial, record->flow))
            continue;

        struct gate_flow *flow = &gate->flows[record->flow];

        if (record->kind == RECORD_VERBS)
            take_step(gate, flow, record);
        else if (record->kind == RECORD_SENT)
            take_sent(gate, flow, trial, record);
        else
            take_received(gate, flow, record);
    }
    return 0;
}

static int reach_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct gate *gate = state;
    struct topic topic = gate_topic(trial, "both_ways", "", "requests were acknowledged");

    if (is_untested(trial, topic, result))
        return 0;
    result_flag(result, topic, gate->answers > 0);
    if (gate->answers) {
        result_headline(result, "RoCE passes both ways");
        return 0;
    }
    result_finding(
        result,
        (struct finding){
            .role = ROLE_PATH,
            .key = topic.key,
            .summary = "carries RoCE, but no request on it succeeds",
            .evidence =
                textf("Frames reached the tester, yet no request was acknowledged to "
                      "its sender. There were %" PRIu64 " NAKs and %" PRIu64 " failed completions.",
                      gate->naks, gate->errors),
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

/* The largest payload that passed to each NIC that was tried; 0 if to one of them none did. */
static uint32_t passed_bytes(const struct gate *gate, const struct source_trial *trial)
{
    uint32_t largest[PARTNER_NUMBERS] = { 0 }, least = UINT32_MAX;

    for (uint32_t f = 0; f < trial->flow_count; f++) {
        uint32_t *own = &largest[gate_nic(trial, f)];

        if (gate->flows[f].tried && gate->flows[f].answered)
            *own = (uint32_t)max_u64(*own, judged_payload_bytes(trial, f));
    }
    for (uint32_t f = 0; f < trial->flow_count; f++)
        if (gate->flows[f].tried)
            least = (uint32_t)min_u64(least, largest[gate_nic(trial, f)]);
    return least == UINT32_MAX ? 0 : least;
}

static int mtu_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct gate *gate = state;
    struct topic topic = gate_topic(trial, "mtu", "bytes", "the largest payload that passed");
    uint32_t passed = passed_bytes(gate, trial), lost = UINT32_MAX;

    /* Only a size above all that passed can have been lost for being too large. */
    for (uint32_t f = 0; f < trial->flow_count; f++)
        if (gate->flows[f].tried && judged_payload_bytes(trial, f) > passed)
            lost = (uint32_t)min_u64(lost, judged_payload_bytes(trial, f));
    if (!passed) {
        result_undetermined(result, topic, "no packet of any size was acknowledged");
        return 0;
    }
    result_figure(result, topic, estimate_around(passed, 0));
    result_observed(result, "largest_mtu", json_integer(passed));
    result_headline(result, textf("packets with up to %u bytes of payload pass", passed));
    if (lost != UINT32_MAX)
        report_mtu_short(result, topic.key, passed, lost);
    return 0;
}

/* With no queue to overflow, loss without a mark points to a link. */
static void report_loss(const struct gate *gate, uint64_t losses, struct result *result)
{
    struct estimate share = estimate_share((double)losses, (double)max_u64(gate->requests, losses));
    struct finding finding = check_finding(
        PATH_LOSS, NULL,
        textf("Of %" PRIu64 " requests under a light load, %" PRIu64 " were lost or left without "
              "an answer (%.2g%% to %.2g%%). No packet was marked CE, so this looks like a bad "
              "link and not like an overflow.",
              gate->requests, losses, 100 * share.low, 100 * share.high));

    finding.summary = "loses packets under a light load";
    result_finding(result, finding);
}

static int quiet_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct gate *gate = state;
    struct topic topic = gate_topic(trial, "quiet", "", "a light load met no congestion");
    uint64_t stuck = 0;

    if (is_untested(trial, topic, result))
        return 0;
    /* The last few requests never complete unless a signalled one follows them. */
    for (uint32_t f = 0; f < trial->flow_count; f++)
        stuck +=
            gate->flows[f].waiting ||
            gate->flows[f].completed + judged_conf(trial, f)->signal_every <= gate->flows[f].posted;

    bool quiet = !(stuck | gate->naks | gate->errors | gate->marks | gate->cnps);

    result_flag(result, topic, quiet);
    if (quiet && trial->plan->role == ROLE_E2E)
        result_headline(result, "every message completed; no frame was seen to judge");
    else if (quiet)
        result_headline(result, "there was no loss, NAK, CE mark or CNP");
    else if (!(gate->marks | gate->cnps | gate->errors))
        report_loss(gate, max_u64(stuck, gate->naks), result);
    else
        result_finding(
            result,
            (struct finding){
                .role = ROLE_PATH,
                .key = topic.key,
                .summary = "shows loss or congestion under a light load",
                .evidence = textf("There were %" PRIu64 " NAKs, %" PRIu64 " CE marks, %" PRIu64
                                  " CNPs, %" PRIu64 " failed completions, and %" PRIu64
                                  " QPs left without an answer.",
                                  gate->naks, gate->marks, gate->cnps, gate->errors, stuck),
                .remedy = "Look for other traffic on the path, for link errors, and for a marking "
                          "threshold near zero. Other tests mean little until this one passes.",
            });
    return 0;
}

#define GATE_MEASURE(label, end)                                                                   \
    {                                                                                              \
        .name = (label), .evidence = EVIDENCE_STIMULUS, .invariants = RESTS_ON, .per_trial = true, \
        .state_bytes = sizeof(struct gate), .begin_trial = gate_begin, .records = gate_records,    \
        .end_trial = (end),                                                                        \
    }

const struct measure measure_reach = GATE_MEASURE("reach", reach_end);
const struct measure measure_mtu = GATE_MEASURE("mtu", mtu_end);
const struct measure measure_quiet = GATE_MEASURE("quiet", quiet_end);
