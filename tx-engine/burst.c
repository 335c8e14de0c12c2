/*
 * The fast path: a run of plain data packets from one stream. What emit.c and the pacer decide for
 * each packet is decided once here, and the counts stay in registers until the run ends.
 */
#include "common/roce/psn.h"
#include "tx-engine/stream.h"

/* Chooses each packet's QP, PSN and time, and writes them as records. Returns how many. */
static uint32_t plan_packets(struct stream *restrict stream, struct requester *restrict qps,
                             struct record *restrict records, uint8_t *restrict places,
                             uint32_t room, uint64_t bound_ps)
{
    struct wire *wire = stream->source.wire;
    const struct plan_group *group = stream->group;
    uint64_t next_ps = stream->next_ps, free_ps = wire->free_ps;
    uint32_t head = stream->head, tail = stream->tail, count = 0;
    bool may_idle = wire->pacer == PACER_TIMESTAMP;
    struct record blanks[PLACES];

    for (enum place place = PLACE_FIRST; place < PLACES; place++)
        blanks[place] = (struct record){ .wire_bytes = stream->shapes[place].wire_bytes,
                                         .kind = RECORD_SENT,
                                         .opcode = stream->shapes[place].opcode,
                                         .tos = stream->tos,
                                         .port = wire->index };
    for (; count < room && head != tail; count++) {
        uint32_t nth = stream->ready[head & stream->mask];
        struct requester *qp = &qps[nth];
        uint64_t at_ps = max_u64(next_ps, free_ps), at_ns = at_ps / PS_PER_NS;

        if (unlikely(at_ps >= bound_ps || (at_ps != free_ps && !may_idle) ||
                     !requester_can_send(qp)))
            break;

        struct request request = requester_take(qp, group, at_ns);
        struct record *record = &records[count];

        *record = blanks[request.place];
        record->time_ns = at_ns;
        record->flow = group->first_flow + nth;
        record->psn = psn_add(qp->first_psn, request.seq);
        record->flags = request.ack_req ? RECORD_ACK_REQ : 0;
        places[count] = (uint8_t)request.place;
        next_ps += stream->gap_ps[request.place];
        free_ps = at_ps + stream->shapes[request.place].wire_ps;
        head++;
        if (likely(requester_can_send(qp)))
            stream->ready[tail++ & stream->mask] = nth;
        else
            qp->queued = false;
    }
    stream->next_ps = next_ps;
    stream->head = head;
    stream->tail = tail;
    wire->free_ps = free_ps;
    return count;
}

/* Counts the free templates that follow in one piece, and fetches the lines that will change. */
static uint32_t free_templates(const struct templates *templates, uint32_t wanted,
                               uint32_t icrc_offset)
{
    struct rte_mbuf *const *frames = &templates->frames[templates->next];
    uint32_t most = RTE_MIN(wanted, TX_TEMPLATES - templates->next), count = 0;

    for (; count < most && rte_mbuf_refcnt_read(frames[count]) == 1; count++) {
        const uint8_t *payload = (uint8_t *)frames[count]->buf_addr + TEMPLATE_PAYLOAD_OFFSET;

        rte_prefetch0(payload - 1);
        rte_prefetch0(payload + icrc_offset);
    }
    return count;
}

static void write_frames(const struct stream *stream, const struct record *records,
                         const uint8_t *places, uint32_t count)
{
    struct templates *templates = &stream->source.wire->templates;
    struct rte_mbuf *const *frames = templates->frames;
    const struct shape *shapes = stream->shapes;
    uint32_t first = templates->next, first_flow = stream->group->first_flow;

    for (uint32_t i = 0; i < count; i++) {
        const struct record *record = &records[i];
        const struct shape *shape = &shapes[places[i]];
        struct rte_mbuf *frame = frames[first + i];

        if (unlikely(templates->tails[first + i] != shape->tail))
            templates_move_tail(templates, first + i, shape->tail);
        shape_write(shape, (uint8_t *)frame->buf_addr + TEMPLATE_PAYLOAD_OFFSET,
                    record->flow - first_flow,
                    shape_psn_word(record->psn, record->flags & RECORD_ACK_REQ), record->tos,
                    record->time_ns);
        template_seal(frame, TEMPLATE_PAYLOAD_OFFSET - shape->header_bytes, shape->frame_bytes);
    }
    templates->next = (first + count) % TX_TEMPLATES;
}

void stream_burst(struct engine *engine, struct stream *stream, uint64_t bound_ps)
{
    struct turn *turn = &engine->turn;
    struct batch *batch = turn->batch;
    struct wire *wire = stream->source.wire;
    struct rte_mbuf **frames = &wire->templates.frames[wire->templates.next];
    struct record *records = &batch->records[batch->record_count];
    uint8_t places[BATCH_MAX];

    bound_ps = min_u64(bound_ps, turn->until_ps);
    if (max_u64(stream->next_ps, wire->free_ps) >= bound_ps ||
        (stream->next_ps > wire->free_ps && wire->pacer != PACER_TIMESTAMP))
        return;

    uint32_t room = free_templates(&wire->templates,
                                   BATCH_MAX - RTE_MAX(batch->frame_count, batch->record_count),
                                   stream->shapes[PLACE_MIDDLE].icrc_offset);
    uint32_t count = plan_packets(stream, &engine->requesters[stream->group->first_flow], records,
                                  places, room, bound_ps);

    write_frames(stream, records, places, count);
    for (uint32_t i = 0; wire->pacer == PACER_TIMESTAMP && i < count; i++)
        pacer_set_timestamp(turn, wire, frames[i], records[i].time_ns);
    memcpy(&batch->frames[batch->frame_count], frames, count * sizeof(struct rte_mbuf *));
    memset(&batch->ports[batch->frame_count], wire->index, count);
    batch->frame_count += count;
    batch->record_count += count;
}
