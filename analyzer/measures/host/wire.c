/*
 * The wire's share of a request, on the tester's clock alone: from its first bit at the emulator
 * to the last bit of the answer, plus the path's round trip. Probes give that: the NIC answers
 * them without its host.
 */
#include "analyzer/measures/host/team.h"
#include "common/roce/psn.h"

#define ROUND_TRIPS_MIN 6U

/* The lab's link has a rate only in name. */
static uint64_t on_wire_ns(const struct source_trial *trial, const struct record *frame)
{
    if (trial->testbed->kind == TESTBED_LAB)
        return 0;
    return ps_to_ns(ether_wire_ps(frame->wire_bytes, trial->plan->link_bps));
}

/* Counted from the flow's first, near the one that is expected next. */
static int64_t packet_of(const struct source_trial *trial, const struct team_flow *flow,
                         const struct record *frame)
{
    return (int64_t)flow->packets +
           psn_diff(frame->psn, psn_add(trial->flows[frame->flow].first_psn, flow->packets));
}

static void take_probe(struct team_flow *flow, const struct record *frame, int64_t packet)
{
    if (packet < 0 || packet >= (int64_t)ARRAY_SIZE(flow->probed_ns))
        return;
    if (frame->kind == RECORD_SENT && packet == (int64_t)flow->packets)
        flow->probed_ns[flow->packets++] = frame->time_ns;
    else if (frame->kind == RECORD_SENT)
        flow->team->obscured = "packets were lost or reordered";
    /* An ACK stands for all before it, which may so have waited longer. */
    while (frame->kind == RECORD_RECEIVED &&
           flow->answered < min_u64((uint64_t)packet + 1, flow->packets))
        layer_add(&flow->team->round_trips, frame->time_ns - flow->probed_ns[flow->answered++]);
}

static void take_request(const struct source_trial *trial, struct team_flow *flow,
                         const struct record *frame, int64_t packet)
{
    uint32_t message_packets = flow->team->group->message_packets;

    if (packet != (int64_t)flow->packets) {
        flow->team->obscured = "packets were lost or reordered";
        return;
    }
    if (flow->packets % message_packets == 0)
        team_pending(flow, flow->packets / message_packets)->arrived_ns =
            frame->time_ns - min_u64(frame->time_ns, on_wire_ns(trial, frame));
    flow->packets += frame->opcode == ROCE_READ_REQUEST ? message_packets : 1;
}

static void take_answer(const struct source_trial *trial, struct team_flow *flow,
                        const struct record *frame, int64_t packet)
{
    uint64_t left_ns = frame->time_ns + on_wire_ns(trial, frame);
    uint64_t whole = min_u64(packet < 0 ? 0 : (uint64_t)packet + 1, flow->packets) /
                     flow->team->group->message_packets;

    for (; flow->answered < whole; flow->answered++)
        layer_add(&flow->team->layers[LAYER_WIRE],
                  left_ns - min_u64(left_ns, team_pending(flow, flow->answered)->arrived_ns));
}

static const char *trouble_in(const struct record *frame)
{
    if (frame->flags & (RECORD_DROPPED | RECORD_INJECTED))
        return "a rule tampered with its packets";
    if (frame->opcode == ROCE_CNP || record_is_ce(frame))
        return "the path was congested";
    if (frame->flags & RECORD_ICRC_BAD)
        return "packets were damaged";
    if (roce_is(frame->opcode, ROCE_HAS_AETH) && !roce_syndrome_is_ack(frame->syndrome))
        return "packets were refused with NAKs";
    return NULL;
}

void wire_take(const struct source_trial *trial, struct team_flow *flow,
               const struct record *record)
{
    int64_t packet = packet_of(trial, flow, record);
    const char *trouble = trouble_in(record);

    if (trouble && !flow->team->obscured)
        flow->team->obscured = trouble;
    if (record->opcode == ROCE_CNP || record->flags & (RECORD_DROPPED | RECORD_ICRC_BAD) ||
        (record->opcode == ROCE_ACK && !roce_syndrome_is_ack(record->syndrome)))
        return;
    if (!flow->pending) {
        take_probe(flow, record, packet);
        return;
    }
    flow->team->last_packet_ns = record->time_ns;
    if (record->kind == RECORD_RECEIVED)
        take_request(trial, flow, record, packet);
    else
        take_answer(trial, flow, record, packet);
}

static uint64_t last_packet_ns(const struct teams *teams, const struct plan_group *group)
{
    const struct team *team = teams->flows[group->first_flow].team;

    return team ? max_u64(team->stop_ns, team->last_packet_ns) : group->conf.stop_ns;
}

static bool shares_the_path(const struct teams *teams, const struct team *team)
{
    const struct plan *plan = teams->trial->plan;

    for (const struct plan_group *g = plan->groups; g < plan->groups + plan->group_count; g++) {
        const struct team_flow *flow = &teams->flows[g->first_flow];
        bool is_probe = flow->team && !flow->pending;
        bool is_idle = g->conf.crowd && g->conf.messages == 1;

        if (g != team->group && !is_probe && !is_idle && g->conf.start_ns < team->stop_ns &&
            team->start_ns < last_packet_ns(teams, g))
            return true;
    }
    return team->conf->senders > 1;
}

void wire_settle(const struct teams *teams, struct team *team)
{
    struct layer *wire = &team->layers[LAYER_WIRE];

    wire->shift = layer_median(&team->round_trips);
    if (!team->group->probe)
        team->obscured = "the wire is timed only where the emulator is the peer, in role rp";
    else if (!(teams->trial->evidence & EVIDENCE_FRAMES))
        team->obscured = "summary mode keeps no single packets to time the wire by";
    else if (layer_count(&team->round_trips) < ROUND_TRIPS_MIN)
        team->obscured = "too few probes of the path came back";
    else if (!team->obscured && shares_the_path(teams, team))
        team->obscured = "other flows shared the path";
    if (layer_count(&team->round_trips) < ROUND_TRIPS_MIN)
        memset(wire, 0, sizeof(*wire));
}
