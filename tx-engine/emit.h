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

/* Sends or records a packet that has been through the rules, as its fate says. */
void emit_ruled(struct engine *engine, const struct rc_packet *packet, enum tamper_fate fate,
                struct send_time departure);

static inline uint64_t emit_rule_time_ns(const struct engine *engine, struct send_time departure)
{
    return excess_u64(departure.at_ps, engine->start_ps) / PS_PER_NS;
}

/*
 * Applies the rules to a data packet. True if they did no more than mark it, so that the caller is
 * to send it as `record` now says.
 */
static __rte_always_inline bool emit_passes_rules(struct engine *engine, const struct shape *shape,
                                                  uint64_t seq, struct record *record,
                                                  struct send_time departure)
{
    struct rc_packet packet = { .seq = seq,
                                .flow = record->flow,
                                .bytes = shape->payload_bytes,
                                .opcode = shape->opcode,
                                .tos = record->tos,
                                .ack_req = record->flags & RECORD_ACK_REQ };
    enum tamper_fate fate =
        tamper_apply(engine->tamper, &packet, emit_rule_time_ns(engine, departure));

    if (unlikely(fate != FATE_PASSED || engine->kept || rc_packet_has(&packet, ACTION_CORRUPT))) {
        emit_ruled(engine, &packet, fate, departure);
        return false;
    }
    record->tos = packet.tos;
    record->flags |= packet.actions ? RECORD_INJECTED : 0;
    return true;
}

/* Any request or READ response, by way of the rules. */
void emit_packet(struct engine *engine, struct rc_packet packet, struct send_time departure);

/* The next packet of a flow's requester, which must be able to send. Returns its place. */
enum packet_place emit_request(struct engine *engine, uint32_t flow, uint8_t tos,
                               struct send_time departure);

/* replies.c: an ACK or NAK, and a CNP, from a flow's responder. */
void emit_ack(struct engine *engine, uint32_t flow, uint64_t seq, uint8_t syndrome, uint32_t msn,
              bool injected, struct send_time departure);
void emit_cnp(struct engine *engine, uint32_t flow, struct send_time departure);
