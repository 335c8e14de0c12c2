/*
 * The fast path: a run of packets from the same place in their messages, evenly spaced. What emit.c
 * and the pacer decide for each packet is decided once here.
 */
#include "common/roce/psn.h"
#include "common/util/hot_loop.h"
#include "tx-engine/stream.h"

struct spacing {
    uint64_t first_ps, step_ps;
    uint32_t count;
};

/* How many departures before `bound_ps` are a step apart and need nothing of the pacer. */
static struct spacing space_out(const struct stream *stream, enum packet_place place,
                                uint64_t bound_ps, uint32_t most)
{
    const struct tx_wire *wire = stream->source.wire;
    uint64_t gap_ps = stream->gap_ps[place], wire_ps = stream->shapes[place].wire_ps;
    struct spacing spacing = { max_u64(stream->next_ps, wire->free_ps), max_u64(wire_ps, 1), 0 };
    uint64_t count = most;

    if (spacing.first_ps >= bound_ps)
        return spacing;
    if (wire->pacer == PACER_TIMESTAMP && stream->next_ps >= wire->free_ps)
        spacing.step_ps = max_u64(gap_ps, wire_ps);
    else if (stream->next_ps > wire->free_ps)
        return spacing;
    else if (gap_ps > wire_ps) /* back to back, until it has caught up */
        count = min_u64(count, (wire->free_ps - stream->next_ps) / (gap_ps - wire_ps) + 1);
    spacing.count =
        (uint32_t)min_u64(count, (bound_ps - spacing.first_ps - 1) / spacing.step_ps + 1);
    return spacing;
}

/* Counts the templates that follow in one piece and are free, and fits them to the shape. */
static uint32_t claim_templates(struct templates *templates, const struct shape *shape,
                                uint32_t wanted)
{
    struct rte_mbuf *const *frames = templates->frames;
    uint32_t first = templates->next, end = RTE_MIN(first + wanted, templates->count),
             taken = first;
    uint16_t tail = shape->tail, unlike = 0;

#pragma GCC unroll 8
    for (; taken < end; taken++)
        if (rte_mbuf_refcnt_read(frames[taken]) != 1)
            break;
    for (uint32_t i = first; i < taken; i++)
        unlike |= templates->tails[i] ^ tail;
    for (uint32_t i = first; unlike && i < taken; i++)
        if (templates->tails[i] != tail)
            templates_move_tail(templates, i, tail);
    return taken - first;
}

static __rte_always_inline bool joins_run(const struct requester *qp, enum packet_place place,
                                          uint32_t packets, uint32_t ack_every)
{
    if (place == PLACE_MIDDLE)
        return requester_is_plain(qp, packets, ack_every);
    return qp->next + 1 < qp->limit && qp->position == (place == PLACE_FIRST ? 0 : packets - 1);
}

/* Gives QPs their turns for as long as their packets fit the run, and writes those as records. */
static __rte_always_inline uint32_t take_turns_at(struct stream *stream, struct requester *qps,
                                                  enum packet_place place, struct spacing spacing,
                                                  struct record *records)
{
    const struct shape *shape = &stream->shapes[place];
    const struct record blank = { .wire_bytes = shape->wire_bytes,
                                  .kind = RECORD_SENT,
                                  .opcode = shape->opcode,
                                  .tos = stream->tos,
                                  .port = stream->source.wire->index };
    const bytes32 blank_bytes = *(const bytes32 *)&blank;
    const struct plan_group *group = stream->group;
    uint32_t packets = group->message_packets, ack_every = group->conf.ack_every;
    uint32_t first_flow = group->first_flow;
    uint32_t waiting = stream->tail - stream->head, mask = stream->mask, head = stream->head;
    uint32_t *ready = stream->ready;
    uint64_t at_ps = spacing.first_ps;
    struct record *record = records, *end = records + spacing.count;

#pragma GCC unroll 2
    for (; record < end; record++, head++, at_ps += spacing.step_ps) {
        uint32_t nth = ready[head & mask];
        struct requester *qp = &qps[nth];
        uint32_t psn = psn_add(qp->first_psn, qp->next);
        uint64_t time_ns = at_ps / PS_PER_NS;
        bool ack_req = false;

        if (unlikely(!joins_run(qp, place, packets, ack_every)))
            break;
        if (place == PLACE_MIDDLE)
            requester_take_plain(qp);
        else
            ack_req = requester_take(qp, group, time_ns).ack_req;
        ready[(head + waiting) & mask] = nth;
        *(bytes32 *)record = blank_bytes;
        record->time_ns = time_ns;
        record->flow = first_flow + nth;
        record->psn = psn;
        if (ack_req)
            record->flags = RECORD_ACK_REQ;
    }
    stream->head = head;
    stream->tail = head + waiting;
    return (uint32_t)(record - records);
}

/* The commonest place gets a loop of its own. */
static HOT_LOOP uint32_t take_turns(struct stream *stream, struct requester *qps,
                                    enum packet_place place, struct spacing spacing,
                                    struct record *records)
{
    if (place == PLACE_MIDDLE)
        return take_turns_at(stream, qps, PLACE_MIDDLE, spacing, records);
    return take_turns_at(stream, qps, place, spacing, records);
}

/* The shape is a copy, so that the compiler need not read it again after each store. */
static __rte_always_inline void write_frames(struct shape shape, uint32_t first_flow, uint8_t tos,
                                             bool may_ask, const struct record *record,
                                             struct rte_mbuf *const *frames, uint32_t count)
{
    struct seal seal = seal_of(TEMPLATE_PAYLOAD_OFFSET - shape.header_bytes, shape.frame_bytes);

#pragma GCC unroll 2
    for (struct rte_mbuf *const *end = frames + count; frames < end; frames++, record++) {
        struct rte_mbuf *frame = *frames;

        shape_write(
            &shape, template_buffer(frame) + TEMPLATE_PAYLOAD_OFFSET, record->flow - first_flow,
            shape_psn_word(record->psn & PSN_MASK, may_ask && record->flags), tos, record->time_ns);
        template_seal(frame, seal);
    }
}

static HOT_LOOP void write_run(const struct stream *stream, enum packet_place place,
                               const struct record *records, struct rte_mbuf *const *frames,
                               uint32_t count)
{
    struct shape shape = stream->shapes[place];
    uint32_t first_flow = stream->group->first_flow;

    /* The first call is compiled without the tests that its condition settles. */
    if (place == PLACE_MIDDLE && !shape.stamped && shape.tos == stream->tos &&
        shape.image_bytes == SHAPE_LINE_BYTES && shape.psn_back == sizeof(uint32_t))
        write_frames(shape, first_flow, shape.tos, false, records, frames, count);
    else
        write_frames(shape, first_flow, stream->tos, true, records, frames, count);
}

void stream_burst(struct engine *engine, struct stream *stream, uint64_t bound_ps)
{
    struct requester *qps = &engine->requesters[stream->group->first_flow];
    const struct requester *head = &qps[stream->ready[stream->head & stream->mask]];
    uint32_t packets = stream->group->message_packets;
    enum packet_place place = requester_place(head, packets);

    if (!joins_run(head, place, packets, stream->group->conf.ack_every))
        return;

    const struct shape *shape = &stream->shapes[place];
    struct batch *batch = engine->turn.batch;
    struct tx_wire *wire = stream->source.wire;
    struct rte_mbuf **frames = &wire->templates.frames[wire->templates.next];
    struct record *records = &batch->records[batch->record_count];
    struct spacing spacing =
        space_out(stream, place, min_u64(bound_ps, engine->turn.until_ps),
                  BATCH_MAX - RTE_MAX(batch->frame_count, batch->record_count));

    spacing.count = claim_templates(&wire->templates, shape, spacing.count);
    if (!spacing.count)
        return;

    uint32_t count = take_turns(stream, qps, place, spacing, records);

    write_run(stream, place, records, frames, count);
    for (uint32_t i = 0; wire->pacer == PACER_TIMESTAMP && i < count; i++) {
        uint64_t gap_ps = i ? spacing.step_ps - shape->wire_ps : spacing.first_ps - wire->free_ps;

        frames[i]->ol_flags = 0;
        if (pacer_needs_timestamp(&engine->turn, wire, wire->free_ps + gap_ps))
            pacer_set_timestamp(&engine->turn, wire, frames[i], records[i].time_ns);
    }
    memcpy(&batch->frames[batch->frame_count], frames, count * sizeof(struct rte_mbuf *));
    memset(&batch->ports[batch->frame_count], wire->index, count);
    batch->frame_count += count;
    batch->record_count += count;
    batch->recorded_bytes += count * shape->wire_bytes;
    wire->templates.next = (wire->templates.next + count) & (wire->templates.count - 1);
    wire->free_ps = spacing.first_ps + (count - 1) * spacing.step_ps + shape->wire_ps;
    stream->next_ps += count * stream->gap_ps[place];
}
