/* Writes one admitted packet into a template, and its record into the batch. */
#pragma once

#include "common/roce/psn.h"
#include "tx-engine/engine.h"

#define BTH_ACK_REQ 0x80000000U

static inline struct record *emit_record(struct engine *engine, const struct wire *wire,
                                         struct departure departure, struct record record)
{
    struct batch *batch = engine->turn.batch;

    record.time_ns = departure.at_ps / PS_PER_NS;
    record.aux = departure.late_ps / PS_PER_NS;
    record.kind = RECORD_SENT;
    record.port = wire->index;
    batch->records[batch->record_count] = record;
    return &batch->records[batch->record_count++];
}

/* The fast path: a data packet of the group's `nth` flow, from ready-made headers. */
static inline __attribute__((always_inline)) void
emit_shaped(struct engine *engine, struct wire *wire, const struct shape *shape, uint32_t nth,
            struct record record, struct departure departure)
{
    uint32_t psn_word = record.psn | (record.flags & RECORD_ACK_REQ ? BTH_ACK_REQ : 0);

    shape_write(shape, templates_payload(&wire->templates, shape->tail), nth, psn_word, record.tos,
                departure.at_ps / PS_PER_NS);
    pacer_commit(&engine->turn, wire, TEMPLATE_PAYLOAD_OFFSET - shape->header_bytes,
                 shape->frame_bytes, departure.at_ps, shape->wire_ps);
    record.opcode = shape->opcode;
    record.wire_bytes = shape->wire_bytes;
    emit_record(engine, wire, departure, record);
}

/* Any request or READ response, by way of the rules. */
void emit_packet(struct engine *engine, struct rc_packet packet, struct departure departure);

/* The next packet of a flow's requester, which must be able to send. Returns its place. */
enum place emit_request(struct engine *engine, uint32_t flow, uint8_t tos,
                        struct departure departure);

/* An ACK, NAK or CNP from a flow's responder. */
void emit_reply(struct engine *engine, uint32_t flow, struct roce_header header, bool injected,
                struct departure departure);

static inline void emit_cnp(struct engine *engine, uint32_t flow, struct departure departure)
{
    struct roce_header header = { .opcode = ROCE_CNP, .payload_bytes = ROCE_CNP_PAYLOAD_BYTES };

    emit_reply(engine, flow, header, true, departure);
}
