/* The gates that ask what got through: reach, mtu and quiet. */
#include <inttypes.h>

#include "analyzer/core/parameter_output.h"
#include "analyzer/measures/path/gate.h"
#include "common/roce/psn.h"

#define RESTS_ON (INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED | INVARIANT_RUN_COMPLETED)

#define WAITS_MAX 4 /* a silence of so many of the longest wait for an answer is no backlog */

struct gate_counts {
    uint64_t requests, answers, naks, marks, cnps, errors;
};

struct gate_flow {
    struct gate_counts counts;
    uint64_t posted, completed; /* of a NIC's requester */
    uint64_t asked_ns;          /* when its latest request was first sent, or posted */
    uint32_t asked_psn;         /* the last for which our requester wanted an answer */
    uint32_t nic;
    bool tried, waiting;
    bool tampered; /* the scenario itself dropped, marked or otherwise touched its packets */
};

struct gate {
    struct gate_flow *flows;
    uint64_t *served_ns; /* by NIC: when the latest request that it answered was made */
    uint64_t answers, last_answer_ns, longest_wait_ns;
};

static int gate_begin(void *state, const struct source_trial *trial)
{
    struct gate *gate = state;

    gate->flows = TRIAL_ARRAY(struct gate_flow, trial->flow_count);
    gate->served_ns = TRIAL_ARRAY(uint64_t, PARTNER_NUMBERS);
    for (uint32_t f = 0; f < trial->flow_count; f++) {
        gate->flows[f].nic = gate_nic(trial, f);
        gate->flows[f].tampered = judged_conf(trial, f)->ecn == ROCE_CE;
    }
    return 0;
}

static void take_answer(struct gate *gate, struct gate_flow *flow)
{
    gate->answers++;
    flow->counts.answers++;
}

static void take_wait(struct gate *gate, const struct gate_flow *flow, uint64_t asked_ns,
                      uint64_t answered_ns)
{
    gate->served_ns[flow->nic] = max_u64(gate->served_ns[flow->nic], asked_ns);
    gate->longest_wait_ns = max_u64(gate->longest_wait_ns, excess_u64(answered_ns, asked_ns));
    gate->last_answer_ns = answered_ns;
}

static void take_step(struct gate *gate, struct gate_flow *flow, const struct record *step)
{
    if (step->opcode == VERBS_POSTED) {
        flow->tried = true;
        flow->posted++;
        flow->asked_ns = step->time_ns;
        flow->counts.requests++;
    }
    if (step->opcode != VERBS_COMPLETED)
        return;
    flow->completed++;
    if (step->syndrome) {
        flow->counts.errors++;
        return;
    }
    take_answer(gate, flow);
    take_wait(gate, flow, excess_u64(step->time_ns, step->aux), step->time_ns);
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
        if (!flow->waiting || record->psn != flow->asked_psn)
            flow->asked_ns = record->time_ns;
        flow->counts.requests++;
        flow->tried = flow->waiting = true;
        flow->asked_psn = record->psn;
    }
    flow->tampered |= record_is_ce(record);
    flow->counts.naks +=
        requester_is_nic && record->opcode == ROCE_ACK && !roce_syndrome_is_ack(record->syndrome);
}

static void take_received(struct gate *gate, struct gate_flow *flow, const struct record *record)
{
    flow->counts.marks += record_is_ce(record);
    flow->counts.cnps += record->opcode == ROCE_CNP;
    if (!roce_is(record->opcode, ROCE_IS_RESPONSE))
        return;
    if (!roce_syndrome_is_ack(record->syndrome)) {
        flow->counts.naks++;
        return;
    }
    take_answer(gate, flow);
    if (flow->waiting && psn_diff(record->psn, flow->asked_psn) >= 0) {
        flow->waiting = false;
        take_wait(gate, flow, flow->asked_ns, record->time_ns);
    }
}

/* The last few requests never complete unless a signalled one follows them. */
static bool is_stuck(const struct gate *gate, const struct source_trial *trial, uint32_t f)
{
    const struct gate_flow *flow = &gate->flows[f];

    return flow->waiting || flow->completed + judged_conf(trial, f)->signal_every <= flow->posted;
}

/* A slow device answers in order, so a request that a later one has overtaken waits in no queue. */
static bool was_passed_over(const struct gate *gate, const struct gate_flow *flow)
{
    return flow->counts.errors || flow->asked_ns < gate->served_ns[flow->nic];
}

/* The first answer may have met an empty queue, so it takes two to show the device's pace. */
static bool is_overdue(const struct gate *gate, const struct source_trial *trial,
                       const struct gate_flow *flow)
{
    uint64_t end_ns = min_u64(trial->stop_ns, trial->plan->duration_ns) + trial->plan->linger_ns;

    return was_passed_over(gate, flow) ||
           (gate->answers > 1 && excess_u64(end_ns, max_u64(gate->last_answer_ns, flow->asked_ns)) >
                                     WAITS_MAX * gate->longest_wait_ns);
}

/* Of the flows that the scenario left alone, or of the others. */
static struct gate_counts add_up(const struct gate *gate, const struct source_trial *trial,
                                 bool tampered)
{
    struct gate_counts sum = { 0 };

    for (const struct gate_flow *f = gate->flows; f < gate->flows + trial->flow_count; f++) {
        if (f->tampered != tampered)
            continue;
        sum.requests += f->counts.requests;
        sum.naks += f->counts.naks;
        sum.marks += f->counts.marks;
        sum.cnps += f->counts.cnps;
        sum.errors += f->counts.errors;
    }
    return sum;
}

static const char own_doing[] = "only QPs that the scenario's own rules or marks touched did "
                                "badly; leave those out to judge the path";
static const char backlog[] =
    "requests were still unanswered at the end, and may only have been waiting for a slow "
    "receiver or link; raise tester.linger";

static void leave_open(struct result *result, struct topic topic, const char *why)
{
    result_undetermined(result, topic, why);
    result_undecided(result, why);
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
    leave_open(result, topic, why);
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

        flow->tampered |= (record->flags & RECORD_INJECTED) != 0;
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
    struct gate_counts seen = add_up(gate, trial, false);

    if (is_untested(trial, topic, result))
        return 0;
    if (!gate->answers && !seen.requests && add_up(gate, trial, true).requests) {
        leave_open(result, topic, own_doing);
        return 0;
    }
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
                      seen.naks, seen.errors),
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
        uint32_t *own = &largest[gate->flows[f].nic];

        if (gate->flows[f].tried && gate->flows[f].counts.answers)
            *own = (uint32_t)max_u64(*own, judged_payload_bytes(trial, f));
    }
    for (uint32_t f = 0; f < trial->flow_count; f++)
        if (gate->flows[f].tried)
            least = (uint32_t)min_u64(least, largest[gate->flows[f].nic]);
    return least == UINT32_MAX ? 0 : least;
}

static int mtu_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct gate *gate = state;
    struct topic topic = gate_topic(trial, "mtu", "bytes", "the largest payload that passed");
    uint32_t passed = passed_bytes(gate, trial), lost = UINT32_MAX;
    const char *doubt = NULL;

    /* Only a size above all that passed can have been lost for being too large. */
    for (uint32_t f = 0; f < trial->flow_count; f++) {
        const struct gate_flow *flow = &gate->flows[f];

        if (!flow->tried || flow->counts.answers || judged_payload_bytes(trial, f) <= passed)
            continue;
        if (flow->tampered || !was_passed_over(gate, flow))
            doubt = flow->tampered ? own_doing : backlog;
        else
            lost = (uint32_t)min_u64(lost, judged_payload_bytes(trial, f));
    }
    if (!passed) {
        result_undetermined(result, topic, "no packet of any size was acknowledged");
        return 0;
    }
    if (doubt && lost == UINT32_MAX) {
        result_bound(result, topic, passed, NAN, doubt);
        result_undecided(result, doubt);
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
static void report_loss(uint64_t requests, uint64_t losses, struct result *result)
{
    struct estimate share = estimate_share((double)losses, (double)max_u64(requests, losses));
    struct finding finding = check_finding(
        PATH_LOSS, NULL,
        textf("Of %" PRIu64 " requests under a light load, %" PRIu64 " were lost or left without "
              "an answer (%.2g%% to %.2g%%). No packet was marked CE, so this looks like a bad "
              "link and not like an overflow.",
              requests, losses, 100 * share.low, 100 * share.high));

    finding.summary = "loses packets under a light load";
    result_finding(result, finding);
}

static bool is_troubled(struct gate_counts seen)
{
    return seen.naks | seen.errors | seen.marks | seen.cnps;
}

static void report_trouble(struct gate_counts seen, uint64_t lost, const char *key,
                           struct result *result)
{
    result_finding(
        result,
        (struct finding){
            .role = ROLE_PATH,
            .key = key,
            .summary = "shows loss or congestion under a light load",
            .evidence = textf("There were %" PRIu64 " NAKs, %" PRIu64 " CE marks, %" PRIu64
                              " CNPs, %" PRIu64 " failed completions, and %" PRIu64
                              " QPs left without an answer.",
                              seen.naks, seen.marks, seen.cnps, seen.errors, lost),
            .remedy = "Look for other traffic on the path, for link errors, and for a marking "
                      "threshold near zero. Other tests mean little until this one passes.",
        });
}

static int quiet_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct gate *gate = state;
    struct topic topic = gate_topic(trial, "quiet", "", "a light load met no congestion");
    struct gate_counts seen = add_up(gate, trial, false);
    const char *doubt = is_troubled(add_up(gate, trial, true)) ? own_doing : NULL;
    uint64_t lost = 0;

    if (is_untested(trial, topic, result))
        return 0;
    for (uint32_t f = 0; f < trial->flow_count; f++) {
        const struct gate_flow *flow = &gate->flows[f];

        if (!is_stuck(gate, trial, f))
            continue;
        if (flow->tampered || !is_overdue(gate, trial, flow))
            doubt = flow->tampered ? own_doing : backlog;
        else
            lost++;
    }

    bool quiet = !lost && !is_troubled(seen);

    if (quiet && doubt) {
        leave_open(result, topic, doubt);
        return 0;
    }
    result_flag(result, topic, quiet);
    if (quiet && trial->plan->role == ROLE_E2E)
        result_headline(result, "every message completed; no frame was seen to judge");
    else if (quiet)
        result_headline(result, "there was no loss, NAK, CE mark or CNP");
    else if (!(seen.marks | seen.cnps | seen.errors))
        report_loss(seen.requests, max_u64(lost, seen.naks), result);
    else
        report_trouble(seen, lost, topic.key, result);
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
