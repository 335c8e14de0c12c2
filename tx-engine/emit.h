/* Writes one admitted packet into a template, and its record into the batch. */
#pragma once

#include "common/roce/psn.h"
#include "tx-engine/engine.h"

static __rte_always_inline void emit_record(struct engine *engine, const struct tx_wire *wire,
                                            struct send_time departure, struct record record)
{
    struct batch *batch = engine->turn.batch;

    record.time_ns = departure.at_ps / PS_PER_NS;
    record.aux = departure.late_ps / PS_PER_NS;
    record.kind = RECORD_SENT;
    record.port = wire->index;
    batch->records[batch->record_count++] = record;
    if (record.flags & RECORD_DROPPED)
        batch->drops++;
    else
        batch->recorded_bytes += record.wire_bytes;
}

/* A data packet of the group's `nth` flow, from ready-made headers. */
static __rte_always_inline void emit_shaped(struct engine *engine, struct tx_wire *wire,
                                            const struct shape *shape, uint32_t nth,
                                            struct record record, struct send_time departure)
{
    shape_write(shape, templates_payload(&wire->templates, shape->tail), nth,
                shape_psn_word(record.psn, record.flags & RECORD_ACK_REQ), record.tos,
                departure.at_ps / PS_PER_NS);
    pacer_commit(&engine->turn, wire, TEMPLATE_PAYLOAD_OFFSET - shape->header_bytes,
                 shape->frame_bytes, departure.at_ps, shape->wire_ps);
    record.opcode = shape->opcode;
    record.wire_bytes = shape->wire_bytes;
    emit_record(engine, wire, departure, record);
}

/* Any request or READ response, by way of the rules. */
void emit_packet(struct engine *engine, struct rc_packet packet, struct send_time departure);

/* The next packet of a flow's requester, which must be able to send. Returns its place. */
enum packet_place emit_request(struct engine *engine, uint32_t flow, uint8_t tos,
                               struct send_time departure);

/* An ACK, NAK or CNP from a flow's responder. */
void emit_reply(struct engine *engine, uint32_t flow, struct roce_header header, bool injected,
                struct send_time departure);

static inline void emit_ack(struct engine *engine, uint32_t flow, uint64_t seq, uint8_t syndrome,
                            uint32_t msn, bool injected, struct send_time departure)
{
    struct roce_header header = { .opcode = ROCE_ACK,
                                  .syndrome = syndrome,
                                  .msn = msn,
                                  .psn = psn_add(engine->plan->flows[flow].first_psn, seq) };

    emit_reply(engine, flow, header, injected, departure);
}

static inline void emit_cnp(struct engine *engine, uint32_t flow, struct send_time departure)
{
    struct roce_header header = { .opcode = ROCE_CNP, .payload_bytes = ROCE_CNP_PAYLOAD_BYTES };

    emit_reply(engine, flow, header, true, departure);
}
