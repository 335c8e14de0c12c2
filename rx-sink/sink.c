#include "rx-sink/sink.h"

#include <glib.h>

#include <rte_cpuflags.h>

#include "common/roce/layers.h"
#include "common/roce/pause.h"

/* The Makefile compiles burst.c for these instructions. */
static bool cpu_runs_bursts(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           rte_cpu_get_flag_enabled(RTE_CPUFLAG_MOVBE) > 0;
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

void sink_flush(struct sink *sink)
{
    struct stage *stage = sink->stage;

    if (sink->event_count)
        sink_flush_events(sink);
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
        sink_tell_tx(sink, event, port, time_ns);
    else if (pause_parse(frame, bytes, &pause))
        take_pause(sink, port, &pause, time_ns);
    else if (link_parse(frame, bytes, &link) && link.type == LINK_EXPERIMENT)
        stage_count(sink->stage, port, COUNTER_RX_FILLERS, 1);
    else
        stage_count(sink->stage, port, COUNTER_RX_FOREIGN, 1);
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
        slot_count(sink->stage->slot, COUNTER_RX_ICRC_BAD, 1);
    else if (!known)
        stage_count(sink->stage, port, COUNTER_RX_UNKNOWN_QP, 1);
    else if (likely(!sink->guard) ||
             perftest_guard_packet(sink->guard, qp, &parsed->header, time_ns))
        sink_deliver(sink, qp, frame, parsed, record);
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
        else if (sink->record_count == SINK_BATCH)
            sink_flush(sink);
        i += taken ? taken : 1;
        fast += taken;
    }
    return fast;
}
