/* A responder's ACKs and CNPs, from a ready-made frame of each kind for each flow. */
#include <stdlib.h>

#include "common/util/aligned.h"
#include "tx-engine/emit.h"
#include "tx-engine/sources.h"

#define FRAME_LINES 2U

enum reply_kind {
    REPLY_ACK,
    REPLY_CNP,
    REPLY_KINDS
};

/* An ACK's PSN and AETH are 0. */
struct reply {
    alignas(SHAPE_LINE_BYTES) uint8_t frame[FRAME_LINES * SHAPE_LINE_BYTES - 16];
    uint64_t wire_ps;
    uint16_t frame_bytes;
    uint8_t tos, port;
};

static_assert(sizeof(struct reply) <= TEMPLATE_PAYLOAD_OFFSET, "it is copied whole to a template");

struct replies {
    struct icrc_patch psn, aeth;
    struct reply flows[][REPLY_KINDS];
};

static void make_reply(struct reply *reply, const struct control *control, uint32_t flow,
                       struct roce_header header)
{
    const struct plan *plan = &control->plan;
    struct roce_path path = shapes_path(control, flow, SIDE_RESPONDER);
    uint32_t dscp = header.opcode == ROCE_CNP ? plan->cnp_dscp : path.tos >> 2U;

    path.tos = roce_tos(dscp, ROCE_ECT0);
    path.vlan_tci = plan_vlan_tci(plan, dscp);
    header.dest_qp = plan->flows[flow].end[SIDE_REQUESTER].binding.qpn;
    *reply =
        (struct reply){ .tos = path.tos, .port = plan->flows[flow].end[SIDE_RESPONDER].device };
    reply->frame_bytes = (uint16_t)roce_build(reply->frame, &path, &header, NULL);
    reply->wire_ps = ether_wire_ps(ether_wire_bytes(reply->frame_bytes), plan->link_bps);
}

static struct replies *new_replies(uint32_t flow_count)
{
    struct replies *replies =
        aligned_new(SHAPE_LINE_BYTES, sizeof(*replies) + flow_count * sizeof(replies->flows[0]));

    icrc_patch_init(&replies->psn, ROCE_AETH_BYTES);
    icrc_patch_init(&replies->aeth, 0);
    return replies;
}

void replies_open(struct engine *engine)
{
    const struct control *control = engine->stage->control;

    for (uint32_t flow = 0; flow < engine->plan->flow_count; flow++) {
        if (!engine_owns(engine, flow, SIDE_RESPONDER))
            continue;
        if (!engine->replies)
            engine->replies = new_replies(engine->plan->flow_count);
        make_reply(&engine->replies->flows[flow][REPLY_ACK], control, flow,
                   (struct roce_header){ .opcode = ROCE_ACK });
        make_reply(
            &engine->replies->flows[flow][REPLY_CNP], control, flow,
            (struct roce_header){ .opcode = ROCE_CNP, .payload_bytes = ROCE_CNP_PAYLOAD_BYTES });
    }
}

/* Returns the frame, which may be changed until the batch is sent. */
static __rte_always_inline uint8_t *emit_reply(struct engine *engine, const struct reply *reply,
                                               struct record record, struct send_time departure)
{
    struct tx_wire *wire = &engine->wires[reply->port];
    uint8_t *frame = template_buffer(templates_head(&wire->templates));

    memcpy(frame, reply, sizeof(*reply));
    pacer_commit(&engine->turn, wire, 0, reply->frame_bytes, departure.at_ps, reply->wire_ps);
    record.tos = reply->tos;
    record.flags |= RECORD_REVERSE;
    record.wire_bytes = (uint16_t)ether_wire_bytes(reply->frame_bytes);
    emit_record(engine, wire, departure, record);
    return frame;
}

void emit_ack(struct engine *engine, uint32_t flow, uint64_t seq, uint8_t syndrome, uint32_t msn,
              bool injected, struct send_time departure)
{
    const struct replies *replies = engine->replies;
    const struct reply *reply = &replies->flows[flow][REPLY_ACK];
    uint32_t psn = psn_add(engine->plan->flows[flow].first_psn, seq);
    uint32_t aeth = (uint32_t)syndrome << 24 | (msn & PSN_MASK);
    uint32_t icrc_at = reply->frame_bytes - ROCE_ICRC_BYTES;
    uint8_t *frame = emit_reply(engine, reply,
                                (struct record){ .flow = flow,
                                                 .psn = psn,
                                                 .opcode = ROCE_ACK,
                                                 .syndrome = syndrome,
                                                 .flags = injected ? RECORD_INJECTED : 0 },
                                departure);

    store_be32(frame + icrc_at - 2 * sizeof(aeth), psn);
    store_be32(frame + icrc_at - sizeof(aeth), aeth);
    icrc_store(frame + icrc_at, icrc_load(reply->frame + icrc_at) ^
                                    icrc_patch_delta(&replies->psn, psn) ^
                                    icrc_patch_delta(&replies->aeth, aeth));
}

void emit_cnp(struct engine *engine, uint32_t flow, struct send_time departure)
{
    emit_reply(engine, &engine->replies->flows[flow][REPLY_CNP],
               (struct record){ .flow = flow, .opcode = ROCE_CNP, .flags = RECORD_INJECTED },
               departure);
}
