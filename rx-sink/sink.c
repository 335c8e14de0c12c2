#include "rx-sink/sink.h"

#include <glib.h>

#include <rte_ring_elem.h>

#include "common/roce/layers.h"
#include "common/roce/pause.h"
#include "common/roce/psn.h"

/* The Makefile compiles burst.c for these instructions. */
static bool cpu_runs_bursts(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
    return true;
#endif
}

void sink_open(struct sink *sink, struct stage *stage)
{
    const struct control *control = stage->control;

    *sink = (struct sink){
        .stage = stage, .plan = &control->plan, .timer_ns = TIME_NEVER, .ack_timer_ns = TIME_NEVER
    };
    for (size_t opcode = 0; opcode < PREDICTION_OPCODES; opcode++)
        sink->predictions[opcode] = PREDICTION_NONE;
    checker_init(&sink->checker, (enum icrc_policy)control->tester.check_icrc,
                 control->virtual_time);
    plan_list_addresses(sink->plan, control->host, stage->lane, &sink->addresses);
    qp_table_open(&sink->table, sink->plan, control->host, stage->lane);
    sink->guard = perftest_guard_open(stage);
    sink->takes_bursts = !sink->guard && cpu_runs_bursts();
    sink->tamper = tamper_open(sink->plan, false, stage->slot->rules_reached);
    for (uint32_t i = 0; i < sink->plan->rule_count; i++)
        sink->tells_first_packets |= sink->plan->rules[i].since == SINCE_FIRST_PACKET;
}

void sink_close(struct sink *sink)
{
    qp_table_close(&sink->table);
    g_clear_pointer(&sink->tamper, tamper_close);
    g_clear_pointer(&sink->guard, g_free);
}

static void count(struct sink *sink, enum counter counter)
{
    slot_count(sink->stage->slot, counter, 1);
}

static void flush_events(struct sink *sink)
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

void sink_flush(struct sink *sink)
{
    struct stage *stage = sink->stage;

    if (sink->event_count)
        flush_events(sink);
    if (sink->mixed)
        recorder_put(&stage->recorder, sink->records, sink->record_count);
    else if (sink->record_count)
        recorder_put_plain(&stage->recorder, sink->records, sink->record_count, sink->bytes);
    sink->mixed = false;
    slot_count(stage->slot, COUNTER_RX_FRAMES, sink->frames);
    slot_count(stage->slot, COUNTER_RX_BYTES, sink->bytes);
    slot_count(stage->slot, COUNTER_RX_PAYLOADS, sink->payloads);
    slot_count(stage->slot, COUNTER_RX_PAYLOADS_UNREAD, sink->checker.unread);
    sink->frames = sink->bytes = sink->payloads = 0;
    sink->checker.unread = sink->record_count = 0;
}

/* A record is written in its place, since a copy would wait for each of its narrow stores. */
static struct record *next_record(struct sink *sink)
{
    return &sink->records[sink->record_count];
}

static void put_record(struct sink *sink)
{
    const struct record *record = &sink->records[sink->record_count++];

    sink->mixed |= record->flow == FLOW_NONE || record->flags & (RECORD_DROPPED | RECORD_ICRC_BAD);
    if (sink->record_count == SINK_BATCH)
        sink_flush(sink);
}

/* It has room for a responder's replies. */
static struct lane_event *next_event(struct sink *sink)
{
    return &sink->events[sink->event_count];
}

static void put_events(struct sink *sink, uint32_t count, uint8_t port, uint64_t time_ns)
{
    for (uint32_t i = 0; i < count; i++) {
        struct lane_event *event = &sink->events[sink->event_count++];

        event->time_ns = sink->event_ns = max_u64(sink->event_ns, time_ns);
        event->port = port;
    }
    if (sink->event_count > SINK_BATCH - RESPONDER_REPLIES_MAX)
        flush_events(sink);
}

static void tell_tx(struct sink *sink, struct lane_event event, uint8_t port, uint64_t time_ns)
{
    *next_event(sink) = event;
    put_events(sink, 1, port, time_ns);
}

static bool owns(const struct sink *sink, uint8_t port, const struct roce_ip *ip)
{
    for (uint32_t i = 0; i < sink->addresses.count; i++)
        if (sink->addresses.ends[i]->device == port &&
            roce_ip_equal(&sink->addresses.ends[i]->ip, ip))
            return true;
    return false;
}

static void take_pause(struct sink *sink, uint8_t port, const struct pause_frame *pause,
                       uint64_t time_ns)
{
    stage_count(sink->stage, port, COUNTER_RX_PAUSES, 1);
    slot_count(sink->stage->slot, COUNTER_RX_PAUSED_NS,
               pause_timer_take(&sink->pauses, port, pause, sink->plan->link_bps, time_ns));
    for (uint8_t priority = 0; priority < PAUSE_PRIORITIES; priority++) {
        if (!(pause->enabled >> priority & 1))
            continue;
        *next_record(sink) = (struct record){ .time_ns = time_ns,
                                              .aux = pause->quanta[priority],
                                              .flow = FLOW_NONE,
                                              .wire_bytes = (uint16_t)ether_wire_bytes(0),
                                              .kind = RECORD_PAUSE,
                                              .opcode = priority,
                                              .port = port };
        put_record(sink);
    }
}

static void take_foreign(struct sink *sink, uint8_t port, const uint8_t *frame, uint32_t bytes,
                         uint64_t time_ns)
{
    struct lane_event event = { .kind = EVENT_NEIGHBOUR };
    struct pause_frame pause;
    struct link_header link;

    if (neighbour_parse(frame, bytes, &event.query) && owns(sink, port, &event.query.target))
        tell_tx(sink, event, port, time_ns);
    else if (pause_parse(frame, bytes, &pause))
        take_pause(sink, port, &pause, time_ns);
    else if (link_parse(frame, bytes, &link) && link.type == LINK_EXPERIMENT)
        stage_count(sink->stage, port, COUNTER_RX_FILLERS, 1);
    else
        stage_count(sink->stage, port, COUNTER_RX_FOREIGN, 1);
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
        tell_tx(sink,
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
        tell_tx(sink,
                (struct lane_event){ .kind = EVENT_FIRST_PACKET, .flow = qp->flow, .seq = time_ns },
                qp->port, time_ns);
    if (qp->side == SIDE_REQUESTER && ahead > 0)
        qp->responder.expected = packet.seq;
    if (sink->tamper)
        return pass_rules(sink, qp, &packet, time_ns);
    deliver(sink, qp, &packet, time_ns);
    return 0;
}

static __rte_always_inline void take_for_qp(struct sink *sink, struct rx_qp *qp,
                                            const uint8_t *frame, const struct roce_packet *parsed,
                                            struct record *record)
{
    const struct roce_header *header = &parsed->header;
    bool requester = qp->side == SIDE_REQUESTER;

    if (qp->flags & QP_READS_STAMPS)
        sink_read_stamp(frame, parsed, record);
    if (qp->flags & QP_ONLY_RECORDS)
        return;
    if (requester && header->opcode == ROCE_ACK)
        tell_tx(sink,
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

void sink_take_middles(struct sink *sink, struct record *records, uint32_t count)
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

static __rte_always_inline void take_roce(struct sink *sink, uint8_t port, const uint8_t *frame,
                                          const struct roce_packet *parsed, uint64_t time_ns)
{
    struct rx_qp *qp = qp_table_probe(&sink->table, &parsed->path.dst_ip, parsed->header.dest_qp);
    bool known = qp->qpn && qp->port == port;

    if (!known && !owns(sink, port, &parsed->path.dst_ip)) {
        stage_count(sink->stage, port, COUNTER_RX_FOREIGN, 1);
        return;
    }
    struct record *record = next_record(sink);

    *record = record_from_packet(parsed, time_ns, known ? qp->flow : FLOW_NONE, port);
    if (known && qp->side == SIDE_REQUESTER)
        record->flags |= RECORD_REVERSE;
    sink->payloads += checker_is_payload(&parsed->header);
    record->flags |= checker_take(&sink->checker, frame, parsed);
    if (record->flags & RECORD_ICRC_BAD)
        count(sink, COUNTER_RX_ICRC_BAD);
    else if (!known)
        stage_count(sink->stage, port, COUNTER_RX_UNKNOWN_QP, 1);
    else if (likely(!sink->guard) ||
             perftest_guard_packet(sink->guard, qp, &parsed->header, time_ns))
        take_for_qp(sink, qp, frame, parsed, record);
    sink->frames++;
    sink->bytes += record->wire_bytes;
    put_record(sink);
}

static __rte_noinline void parse_and_take(struct sink *sink, uint8_t port, const uint8_t *frame,
                                          uint32_t bytes, uint64_t time_ns)
{
    struct roce_packet parsed;
    enum roce_parsed result = roce_parse(frame, bytes, bytes, &parsed);

    if (result == ROCE_PARSED) {
        take_roce(sink, port, frame, &parsed, time_ns);
        if (parsed.header.opcode >= PREDICTION_OPCODES)
            return;
        prediction_learn(&sink->predictions[parsed.header.opcode], frame, bytes, &parsed);
        sink->likely_bth = parsed.layout.bth;
    } else if (result == ROCE_FOREIGN) {
        take_foreign(sink, port, frame, bytes, time_ns);
    } else {
        stage_count(sink->stage, port, COUNTER_RX_MALFORMED, 1);
    }
}

/* The only prediction that the frame may match, or NULL. */
static inline struct prediction *likely_prediction(struct sink *sink, const uint8_t *frame,
                                                   uint32_t bytes)
{
    uint8_t opcode = bytes > sink->likely_bth ? frame[sink->likely_bth] : PREDICTION_OPCODES;

    return opcode < PREDICTION_OPCODES && bytes == sink->predictions[opcode].frame_bytes
               ? &sink->predictions[opcode]
               : NULL;
}

static inline void take_one(struct sink *sink, struct prediction *prediction, uint8_t port,
                            const uint8_t *frame, uint32_t bytes, uint64_t time_ns)
{
    if (sink->timer_ns <= time_ns)
        sink_advance(sink, time_ns);
    if (prediction && prediction_matches(prediction, frame, bytes))
        take_roce(sink, port, frame, prediction_complete(prediction, frame), time_ns);
    else
        parse_and_take(sink, port, frame, bytes, time_ns);
}

void sink_frame(struct sink *sink, uint8_t port, const uint8_t *frame, uint32_t bytes,
                uint64_t time_ns)
{
    take_one(sink, NULL, port, frame, bytes, time_ns);
}

uint32_t sink_take(struct sink *sink, uint8_t port, const struct arrivals *arrivals, uint32_t first,
                   uint32_t end)
{
    uint32_t fast = 0;

    for (uint32_t i = first; i < end;) {
        const uint8_t *frame = arrivals->frames[i];
        struct prediction *prediction = likely_prediction(sink, frame, arrivals->bytes[i]);
        uint32_t taken = 0;

        if (prediction && prediction_is_middle(prediction->packet.header.opcode) &&
            sink->takes_bursts)
            taken = sink_take_burst(sink, prediction, port, arrivals, i, end);
        if (!taken)
            take_one(sink, prediction, port, frame, arrivals->bytes[i], arrivals->times_ns[i]);
        i += taken ? taken : 1;
        fast += taken;
    }
    return fast;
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
        if (qp->responder.ack_due_ns <= time_ns)
            put_events(sink, responder_ack(&qp->responder, qp->flow, next_event(sink)), qp->port,
                       time_ns);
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
