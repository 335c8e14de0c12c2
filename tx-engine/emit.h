/* Writes one admitted packet into a template, and its record into the batch. */
#pragma once

#include "common/roce/psn.h"
#include "tx-engine/engine.h"

/* Any request or READ response, by way of the rules. */
void emit_packet(struct engine *engine, struct rc_packet packet, struct departure departure);

/* The next packet of a flow's requester, which must be able to send. Returns its place. */
enum place emit_request(struct engine *engine, uint32_t flow, uint8_t tos,
                        struct departure departure);

/* An ACK, NAK or CNP from a flow's responder. */
void emit_reply(struct engine *engine, uint32_t flow, struct roce_header header, bool injected,
                struct departure departure);

static inline void emit_ack(struct engine *engine, uint32_t flow, uint64_t seq, uint8_t syndrome,
                            uint32_t msn, bool injected, struct departure departure)
{
    struct roce_header header = { .opcode = ROCE_ACK,
                                  .syndrome = syndrome,
                                  .msn = msn,
                                  .psn = psn_add(engine->plan->flows[flow].first_psn, seq) };

    emit_reply(engine, flow, header, injected, departure);
}

static inline void emit_cnp(struct engine *engine, uint32_t flow, struct departure departure)
{
    struct roce_header header = { .opcode = ROCE_CNP, .payload_bytes = ROCE_CNP_PAYLOAD_BYTES };

    emit_reply(engine, flow, header, true, departure);
}
