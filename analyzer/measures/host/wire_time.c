/*
 * The wire's share of a request, on the tester's clock alone: from its first bit at the emulator
 * to the last bit of the answer, plus the path's round trip. Probes give that: the NIC answers
 * them without its host.
 */
#include "analyzer/measures/host/worker_group.h"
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
static int64_t packet_of(const struct source_trial *trial, const struct worker_flow *flow,
                         const struct record *frame)
{
    return (int64_t)flow->packets +
           psn_diff(frame->psn, psn_add(trial->flows[frame->flow].first_psn, flow->packets));
}

static void take_probe(struct worker_flow *flow, const struct record *frame, int64_t packet)
{
    if (packet < 0 || packet >= (int64_t)ARRAY_SIZE(flow->probed_ns))
        return;
    if (frame->kind == RECORD_SENT && packet == (int64_t)flow->packets)
        flow->probed_ns[flow->packets++] = frame->time_ns;
    else if (frame->kind == RECORD_SENT)
        flow->group->wire_doubt = "packets were lost or reordered";
    /* An ACK also answers every earlier probe that has had no ACK of its own. */
    while (frame->kind == RECORD_RECEIVED &&
           flow->answered < min_u64((uint64_t)packet + 1, flow->packets))
        layer_add(&flow->group->round_trips, frame->time_ns - flow->probed_ns[flow->answered++]);
}

static void take_request(const struct source_trial *trial, struct worker_flow *flow,
                         const struct record *frame, int64_t packet)
{
    uint32_t message_packets = flow->group->message_packets;

    if (packet != (int64_t)flow->packets) {
        flow->group->wire_doubt = "packets were lost or reordered";
        return;
    }
    if (flow->packets % message_packets == 0)
        pending_message(flow, flow->packets / message_packets)->arrived_ns =
            excess_u64(frame->time_ns, on_wire_ns(trial, frame));
    flow->packets += frame->opcode == ROCE_READ_REQUEST ? message_packets : 1;
}

static void take_answer(const struct source_trial *trial, struct worker_flow *flow,
                        const struct record *frame, int64_t packet)
{
    uint64_t left_ns = frame->time_ns + on_wire_ns(trial, frame);
    uint64_t whole = min_u64(packet < 0 ? 0 : (uint64_t)packet + 1, flow->packets) /
                     flow->group->message_packets;

    for (; flow->answered < whole; flow->answered++)
        layer_add(&flow->group->layers[LAYER_WIRE],
                  excess_u64(left_ns, pending_message(flow, flow->answered)->arrived_ns));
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

void wire_take(const struct source_trial *trial, struct worker_flow *flow,
               const struct record *record)
{
    int64_t packet = packet_of(trial, flow, record);
    const char *trouble = trouble_in(record);

    if (trouble && !flow->group->wire_doubt)
        flow->group->wire_doubt = trouble;
    if (record->opcode == ROCE_CNP || record->flags & (RECORD_DROPPED | RECORD_ICRC_BAD) ||
        (record->opcode == ROCE_ACK && !roce_syndrome_is_ack(record->syndrome)))
        return;
    if (!flow->pending) {
        take_probe(flow, record, packet);
        return;
    }
    flow->group->last_packet_ns = record->time_ns;
    if (record->kind == RECORD_RECEIVED)
        take_request(trial, flow, record, packet);
    else
        take_answer(trial, flow, record, packet);
}

static uint64_t last_packet_ns(const struct worker_groups *groups, const struct plan_group *flows)
{
    const struct worker_group *group = groups->flows[flows->first_flow].group;

    return group ? max_u64(group->stop_ns, group->last_packet_ns) : flows->conf.stop_ns;
}

static bool shares_the_path(const struct worker_groups *groups, const struct worker_group *group)
{
    const struct plan *plan = groups->trial->plan;

    for (const struct plan_group *g = plan->groups; g < plan->groups + plan->group_count; g++) {
        const struct worker_flow *flow = &groups->flows[g->first_flow];
        bool is_probe = flow->group && !flow->pending;
        bool is_idle = g->conf.crowd && g->conf.messages == 1;

        if (g != &plan->groups[group->flows_index] && !is_probe && !is_idle &&
            g->conf.start_ns < group->stop_ns && group->start_ns < last_packet_ns(groups, g))
            return true;
    }
    return group->conf.senders > 1;
}

void wire_settle(const struct worker_groups *groups, struct worker_group *group)
{
    struct layer *wire = &group->layers[LAYER_WIRE];

    wire->shift = layer_median(&group->round_trips);
    if (!groups->trial->plan->groups[group->flows_index].probe)
        group->wire_doubt = "the wire is timed only where the emulator is the peer, in role rp";
    else if (!(groups->trial->evidence & EVIDENCE_FRAMES))
        group->wire_doubt = "summary mode keeps no single packets to time the wire by";
    else if (layer_count(&group->round_trips) < ROUND_TRIPS_MIN)
        group->wire_doubt = "too few probes of the path came back";
    else if (!group->wire_doubt && shares_the_path(groups, group))
        group->wire_doubt = "other flows shared the path";
    if (layer_count(&group->round_trips) < ROUND_TRIPS_MIN)
        memset(wire, 0, sizeof(*wire));
}
