/* What a recorded packet meets next: the scenario's rules, its emulated QP, and their timers. */
#include <rte_ring_elem.h>

#include "common/roce/psn.h"
#include "rx-sink/sink.h"

static void count(struct sink *sink, enum counter counter)
{
    slot_count(sink->stage->slot, counter, 1);
}

/* It has room for a responder's replies. */
static struct lane_event *next_event(struct sink *sink)
{
    return &sink->events[sink->event_count];
}

void sink_flush_events(struct sink *sink)
{
    struct stage *stage = sink->stage;
    uint32_t handed =
        rte_ring_sp_enqueue_burst_elem(stage->control->events[stage->lane], sink->events,
                                       sizeof(struct lane_event), sink->event_count, NULL);

    if (handed)
        stage->handed_ns = min_u64(stage->handed_ns, sink->events[0].time_ns);
    slot_count(stage->slot, COUNTER_RX_EVENT_DROPS, sink->event_count - handed);
    sink->event_count = 0;
}

static void put_events(struct sink *sink, uint32_t count, uint8_t port, uint64_t time_ns)
{
    for (uint32_t i = 0; i < count; i++) {
        struct lane_event *event = &sink->events[sink->event_count++];

        event->time_ns = sink->event_ns = max_u64(sink->event_ns, time_ns);
        event->port = port;
    }
    if (sink->event_count > SINK_BATCH - RESPONDER_REPLIES_MAX)
        sink_flush_events(sink);
}

void sink_tell_tx(struct sink *sink, struct lane_event event, uint8_t port, uint64_t time_ns)
{
    *next_event(sink) = event;
    put_events(sink, 1, port, time_ns);
}

static inline void respond(struct sink *sink, struct rx_qp *qp, const struct rc_packet *packet,
                           uint64_t time_ns)
{
    const struct flow_conf *conf = &sink->plan->groups[qp->group].conf;
    uint32_t made = responder_take(&qp->responder, conf, sink->plan->mtu_bytes, packet, time_ns,
                                   next_event(sink));

    put_events(sink, made, qp->port, time_ns);
    sink->ack_timer_ns = min_u64(sink->ack_timer_ns, qp->responder.ack_due_ns);
    sink->timer_ns = min_u64(sink->timer_ns, sink->ack_timer_ns);
}

/* A packet that the emulated switch has let through reaches its emulated QP. */
static inline void deliver(struct sink *sink, struct rx_qp *qp, const struct rc_packet *packet,
                           uint64_t time_ns)
{
    if (qp->side == SIDE_RESPONDER)
        respond(sink, qp, packet, time_ns);
    else
        sink_tell_tx(sink,
                     (struct lane_event){ .kind = EVENT_READ_DATA,
                                          .flow = qp->flow,
                                          .psn = psn_add(qp->first_psn, packet->seq) },
                     qp->port, time_ns);
}

static void note_timers(struct sink *sink)
{
    uint64_t due_ns;

    tamper_peek(sink->tamper, &due_ns);
    sink->timer_ns = min_u64(time_add(due_ns, sink->start_ns), sink->ack_timer_ns);
}

/* Returns the record flags that tell what the rules did. */
static inline uint8_t pass_rules(struct sink *sink, struct rx_qp *qp, struct rc_packet *packet,
                                 uint64_t time_ns)
{
    enum tamper_fate fate = tamper_apply(sink->tamper, packet, excess_u64(time_ns, sink->start_ns));

    note_timers(sink);
    if (fate == FATE_NO_ROOM)
        count(sink, COUNTER_RX_EVENT_DROPS);
    if (fate == FATE_DROPPED || rc_packet_has(packet, ACTION_CORRUPT)) {
        count(sink, COUNTER_RX_RULE_DROPS);
        return RECORD_INJECTED | RECORD_DROPPED;
    }
    if (fate == FATE_PASSED)
        deliver(sink, qp, packet, time_ns);
    return packet->actions ? RECORD_INJECTED : 0;
}

/* A request at the responder, or a READ response at the requester. Returns record flags. */
static __rte_always_inline uint8_t take_data(struct sink *sink, struct rx_qp *qp,
                                             const struct record *record, uint32_t bytes)
{
    uint64_t expected = qp->responder.expected, time_ns = record->time_ns;
    int32_t ahead = psn_diff(record->psn, psn_add(qp->first_psn, expected));
    struct rc_packet packet = {
        .seq = expected + (uint64_t)(int64_t)ahead,
        .flow = qp->flow,
        .bytes = bytes,
        .opcode = record->opcode,
        .tos = record->tos,
        .ack_req = record->flags & RECORD_ACK_REQ,
    };

    if (unlikely(sink->tells_first_packets) && !packet.seq && qp->side == SIDE_RESPONDER)
        sink_tell_tx(
            sink,
            (struct lane_event){ .kind = EVENT_FIRST_PACKET, .flow = qp->flow, .seq = time_ns },
            qp->port, time_ns);
    if (qp->side == SIDE_REQUESTER && ahead > 0)
        qp->responder.expected = packet.seq;
    if (sink->tamper)
        return pass_rules(sink, qp, &packet, time_ns);
    deliver(sink, qp, &packet, time_ns);
    return 0;
}

void sink_deliver(struct sink *sink, struct rx_qp *qp, const uint8_t *frame,
                  const struct roce_packet *parsed, struct record *record)
{
    const struct roce_header *header = &parsed->header;
    bool requester = qp->side == SIDE_REQUESTER;

    if (qp->flags & QP_READS_STAMPS)
        sink_read_stamp(frame, parsed, record);
    if (qp->flags & QP_ONLY_RECORDS)
        return;
    if (requester && header->opcode == ROCE_ACK)
        sink_tell_tx(sink,
                     (struct lane_event){ .kind = EVENT_ACKED,
                                          .flow = qp->flow,
                                          .psn = header->psn,
                                          .syndrome = header->syndrome },
                     qp->port, record->time_ns);
    else if (roce_is(header->opcode,
                     ROCE_IS_RC | (requester ? ROCE_IS_RESPONSE | ROCE_IS_READ : ROCE_IS_REQUEST)))
        record->flags |= take_data(sink, qp, record,
                                   header->opcode == ROCE_READ_REQUEST ? header->dma_bytes
                                                                       : header->payload_bytes);
}

void sink_deliver_middles(struct sink *sink, struct record *records, uint32_t count)
{
    for (struct record *record = records; record < records + count; record++) {
        struct rx_qp *qp = sink->table.of_flow[record->flow][SIDE_RESPONDER];
        uint32_t bytes = sink->predictions[record->opcode].packet.header.payload_bytes;

        if (sink->timer_ns <= record->time_ns)
            sink_advance(sink, record->time_ns);
        if (qp->flags & QP_ONLY_RECORDS)
            continue;
        record->flags |= take_data(sink, qp, record, bytes);
        sink->mixed |= record->flags & RECORD_DROPPED;
    }
}

static void release_kept(struct sink *sink, const struct rc_packet *kept, uint64_t time_ns)
{
    enum side side = roce_is(kept->opcode, ROCE_IS_RESPONSE) ? SIDE_REQUESTER : SIDE_RESPONDER;

    if (!rc_packet_has(kept, ACTION_CORRUPT))
        deliver(sink, sink->table.of_flow[kept->flow][side], kept, time_ns);
    tamper_pop(sink->tamper);
}

static void send_coalesced_acks(struct sink *sink, uint64_t time_ns)
{
    sink->ack_timer_ns = TIME_NEVER;
    for (uint32_t i = 0; i <= sink->table.mask; i++) {
        struct rx_qp *qp = &sink->table.qps[i];

        if (!qp->qpn)
            continue;
        if (qp->responder.ack_due_ns <= time_ns) {
            responder_ack(&qp->responder, qp->flow, next_event(sink));
            put_events(sink, 1, qp->port, time_ns);
        }
        sink->ack_timer_ns = min_u64(sink->ack_timer_ns, qp->responder.ack_due_ns);
    }
    /* A scan costs time for each QP, so many QPs get a coarser timer. */
    sink->ack_timer_ns = max_u64(sink->ack_timer_ns, time_ns + sink->table.mask);
}

void sink_advance(struct sink *sink, uint64_t time_ns)
{
    if (sink->pauses.timed_ns < sink->pauses.latest_ns)
        slot_count(sink->stage->slot, COUNTER_RX_PAUSED_NS,
                   pause_timer_advance(&sink->pauses, time_ns));
    while (sink->timer_ns <= time_ns) {
        uint64_t due_ns;

        if (sink->timer_ns == sink->ack_timer_ns)
            send_coalesced_acks(sink, time_ns);
        else
            release_kept(sink, tamper_peek(sink->tamper, &due_ns), sink->timer_ns);
        note_timers(sink);
    }
}
