#include "tx-engine/emit.h"

#include "tx-engine/sources.h"

static enum side origin_of(const struct rc_packet *packet)
{
    return roce_is(packet->opcode, ROCE_IS_REQUEST) ? SIDE_REQUESTER : SIDE_RESPONDER;
}

static struct record record_of(const struct engine *engine, const struct rc_packet *packet)
{
    return (struct record){
        .flow = packet->flow,
        .psn = psn_add(engine->plan->flows[packet->flow].first_psn, packet->seq),
        .opcode = packet->opcode,
        .tos = packet->tos,
        .flags = (uint8_t)((packet->ack_req ? RECORD_ACK_REQ : 0) |
                           (packet->actions ? RECORD_INJECTED : 0) |
                           (origin_of(packet) == SIDE_RESPONDER ? RECORD_REVERSE : 0)),
    };
}

/* The slow path: headers built field by field, and a full ICRC. */
static void emit_built(struct engine *engine, struct tx_wire *wire, const struct roce_path *path,
                       const struct roce_header *header, struct record record,
                       struct send_time departure)
{
    uint8_t *start = template_buffer(templates_head(&wire->templates));
    uint32_t offset = 0, frame_bytes;

    if (header->opcode != ROCE_READ_REQUEST) {
        struct roce_layout layout = roce_layout_of(path, header);

        templates_payload(&wire->templates, templates_tail(header->payload_bytes, false));
        offset = TEMPLATE_PAYLOAD_OFFSET - layout.payload;
        roce_build_headers(start + offset, path, header);
        icrc_store(start + offset + layout.icrc, icrc_compute(start + offset, &layout));
        frame_bytes = layout.icrc + ROCE_ICRC_BYTES;
    } else {
        frame_bytes = roce_build(start, path, header, NULL); /* ends before the payload begins */
    }
    record.wire_bytes = (uint16_t)ether_wire_bytes(frame_bytes);
    record.syndrome = header->syndrome;
    pacer_commit_any(&engine->turn, wire, offset, frame_bytes, departure.at_ps);
    emit_record(engine, wire, departure, record);
}

/* A READ request, or a response that carries an AETH. */
static void emit_unshaped(struct engine *engine, struct tx_wire *wire,
                          const struct rc_packet *packet, struct record record,
                          struct send_time departure)
{
    enum side side = origin_of(packet);
    const struct plan_binding *peer =
        &engine->plan->flows[packet->flow].end[side_other(side)].binding;
    struct roce_path path = shapes_path(engine->stage->control, packet->flow, side);
    struct roce_header header = { .opcode = packet->opcode,
                                  .dest_qp = peer->qpn,
                                  .psn = record.psn,
                                  .ack_req = packet->ack_req };

    path.tos = packet->tos;
    if (side == SIDE_REQUESTER) {
        header.rkey = peer->rkey;
        header.vaddr =
            peer->vaddr + engine_group(engine, packet->flow)->conf.message_bytes - packet->bytes;
        header.dma_bytes = packet->bytes;
    } else {
        header.payload_bytes = packet->bytes;
        header.syndrome = ROCE_SYNDROME_ACK;
        header.msn = packet->msn;
    }
    emit_built(engine, wire, &path, &header, record, departure);
}

static const struct shape *shape_of(const struct engine *engine, const struct rc_packet *packet)
{
    const struct shape *shapes = engine->shapes[engine->plan->flows[packet->flow].group];

    if (roce_is(packet->opcode, ROCE_IS_FIRST))
        return &shapes[PLACE_FIRST];
    return &shapes[roce_is(packet->opcode, ROCE_IS_LAST) ? PLACE_LAST : PLACE_MIDDLE];
}

static void transmit(struct engine *engine, const struct rc_packet *packet,
                     struct send_time departure)
{
    struct tx_wire *wire = engine_wire(engine, packet->flow, origin_of(packet));
    struct rte_mbuf *frame = templates_head(&wire->templates);
    struct record record = record_of(engine, packet);
    bool corrupt = rc_packet_has(packet, ACTION_CORRUPT);

    record.flags |= corrupt ? RECORD_ICRC_BAD : 0;
    if (packet->opcode == ROCE_READ_REQUEST || roce_is(packet->opcode, ROCE_HAS_AETH))
        emit_unshaped(engine, wire, packet, record, departure);
    else
        emit_shaped(engine, wire, shape_of(engine, packet),
                    packet->flow - engine_group(engine, packet->flow)->first_flow, record,
                    departure);
    if (corrupt)
        rte_pktmbuf_mtod(frame, uint8_t *)[frame->data_len - 1] ^= 0xff;
}

static void note_kept(struct engine *engine)
{
    uint64_t due_ns;
    const struct rc_packet *packet = tamper_peek(engine->tamper, &due_ns);

    engine->kept->due_ps = engine_time_ps(engine, due_ns);
    if (packet)
        engine->kept->wire = engine_wire(engine, packet->flow, origin_of(packet));
}

static void record_drop(struct engine *engine, const struct rc_packet *packet,
                        struct send_time departure)
{
    struct tx_wire *wire = engine_wire(engine, packet->flow, origin_of(packet));
    struct record record = record_of(engine, packet);

    /* Records must stay in order of time, so no frame that is committed later may leave sooner. */
    if (departure.at_ps > wire->free_ps && wire->pacer != PACER_FILLER)
        wire->free_ps = departure.at_ps - 1;
    record.flags |= RECORD_DROPPED;
    if (packet->opcode != ROCE_READ_REQUEST)
        record.wire_bytes = shape_of(engine, packet)->wire_bytes;
    emit_record(engine, wire, departure, record);
    slot_count(engine->stage->slot, COUNTER_TX_RULE_DROPS, 1);
}

void emit_ruled(struct engine *engine, const struct rc_packet *packet, enum tamper_fate fate,
                struct send_time departure)
{
    if (engine->kept)
        note_kept(engine);
    if (fate == FATE_PASSED)
        transmit(engine, packet, departure);
    else if (fate == FATE_DROPPED)
        record_drop(engine, packet, departure);
    else if (fate == FATE_NO_ROOM)
        slot_count(engine->stage->slot, COUNTER_TX_REPLY_DROPS, 1);
}

void emit_packet(struct engine *engine, struct rc_packet packet, struct send_time departure)
{
    enum tamper_fate fate = FATE_PASSED;

    if (engine->tamper)
        fate = tamper_apply(engine->tamper, &packet, emit_rule_time_ns(engine, departure));
    emit_ruled(engine, &packet, fate, departure);
}

enum packet_place emit_request(struct engine *engine, uint32_t flow, uint8_t tos,
                               struct send_time departure)
{
    const struct plan_group *group = engine_group(engine, flow);
    struct requester *qp = &engine->requesters[flow];
    uint64_t now_ns = departure.at_ps / PS_PER_NS;
    bool read = group->conf.verb == ROCE_VERB_READ;
    struct request_packet request =
        read ? requester_take_read(qp, group, now_ns) : requester_take(qp, group, now_ns);
    const struct shape *shape = &engine->shapes[engine->plan->flows[flow].group][request.place];

    emit_packet(
        engine,
        (struct rc_packet){
            .seq = request.seq,
            .flow = flow,
            .bytes = read ? group->conf.message_bytes - request.position * engine->plan->mtu_bytes
                          : shape->payload_bytes,
            .opcode = read ? ROCE_READ_REQUEST : shape->opcode,
            .tos = tos,
            .ack_req = request.ack_req,
        },
        departure);
    return request.place;
}

static void serve_kept(struct engine *engine, struct tx_source *source, struct send_time departure)
{
    uint64_t due_ns;

    (void)source;
    transmit(engine, tamper_peek(engine->tamper, &due_ns), departure);
    tamper_pop(engine->tamper);
    note_kept(engine);
}

void kept_open(struct engine *engine)
{
    if (engine->tamper && tamper_holds_packets(engine->plan))
        engine->kept = engine_add_source(engine, sizeof(struct tx_source),
                                         &(struct tx_source){ .serve = serve_kept });
}
