/*
 * The fast path: a run of packets from the same place in their messages, evenly spaced. What emit.c
 * and the pacer decide for each packet is decided once here.
 */
#include "common/roce/psn.h"
#include "common/util/hot_loop.h"
#include "tx-engine/stream.h"

#define FRACTION_BITS 20
#define STEP_MAX_PS (NS_PER_S * PS_PER_NS) /* so that fixed point holds it */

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
    if (spacing.step_ps > STEP_MAX_PS)
        return spacing;
    spacing.count =
        (uint32_t)min_u64(count, (bound_ps - spacing.first_ps - 1) / spacing.step_ps + 1);
    return spacing;
}

static uint64_t fixed_point_ns(uint64_t ps)
{
    return ((ps << FRACTION_BITS) + PS_PER_NS - 1) / PS_PER_NS;
}

/* For a packet that is not plain. The QP must have more to send, since it stays in its stream. */
static bool joins_run(const struct requester *qp, enum packet_place place, uint32_t packets)
{
    return qp->next + 1 < qp->limit && requester_place(qp, packets) == place;
}

/* Writes all of the run's records but their flows, PSNs and AckReqs. */
static __rte_always_inline void write_times(const struct stream *stream, const struct shape *shape,
                                            struct spacing spacing, struct record *records)
{
    const struct record blank = stream_record(stream, shape);
    const bytes32 blank_bytes = *(const bytes32 *)&blank;
    uint64_t first_ns = spacing.first_ps / PS_PER_NS;
    /* In fixed point and rounded up, which a batch's sums cannot tell from a division. */
    uint64_t since = fixed_point_ns(spacing.first_ps % PS_PER_NS);
    uint64_t step = fixed_point_ns(spacing.step_ps);

#pragma GCC unroll 4
    for (size_t i = 0; i < spacing.count; i++, since += step) {
        *(bytes32 *)&records[i] = blank_bytes;
        records[i].time_ns = first_ns + (since >> FRACTION_BITS);
    }
}

/*
 * Gives QPs their turns for as long as their packets fit the run and templates are free. The shape
 * is a copy, so that the compiler need not read it again after each store.
 */
static __rte_always_inline uint32_t write_packets(struct stream *stream, struct requester *qps,
                                                  enum packet_place place, bool only_plain,
                                                  struct shape shape, uint8_t tos,
                                                  struct record *records, uint32_t count)
{
    const struct seal seal = shape.seal;
    const struct templates *templates = &stream->source.wire->templates;
    struct rte_mbuf *const *frames = &templates->frames[templates->next];
    const uint32_t first_flow = stream->group->first_flow, mask = stream->mask;
    uint32_t head = stream->head, tail = stream->tail;
    struct record *record = records, *end = records + count;

#pragma GCC unroll 2
    for (; record < end; record++, frames++, head++, tail++) {
        uint32_t nth = stream->ready[head & mask];
        struct requester *qp = &qps[nth];
        struct rte_mbuf *frame = *frames;
        uint32_t psn = psn_add(qp->first_psn, qp->next);
        bool ack_req = false;

        if (unlikely(!template_is_free(frame)))
            break;
        if (likely(place == PLACE_MIDDLE && requester_is_plain(qp)))
            qp->next++;
        else if (!only_plain && joins_run(qp, place, stream->group->message_packets))
            ack_req = requester_take_any(qp, stream->group, record->time_ns);
        else
            break;
        stream->ready[tail & mask] = nth;
        record->flow = first_flow + nth;
        record->psn = psn;
        if (ack_req)
            record->flags = RECORD_ACK_REQ;
        shape_write(&shape, template_buffer(frame) + TEMPLATE_PAYLOAD_OFFSET, nth,
                    shape_psn_word(psn, ack_req), tos, record->time_ns);
        template_seal(frame, seal);
    }
    count = (uint32_t)(record - records);
    stream->head += count;
    stream->tail += count;
    return count;
}

static HOT_LOOP uint32_t write_run(struct stream *stream, struct requester *qps,
                                   enum packet_place place, bool plain, struct spacing spacing,
                                   struct record *records)
{
    struct shape shape = stream->shapes[place];

    templates_fit_tails(&stream->source.wire->templates, spacing.count, shape.tail);
    write_times(stream, &shape, spacing, records);
    /* The first call is compiled without the tests that its condition settles. */
    if (plain && !shape.stamped && shape.tos == stream->tos &&
        shape.image_bytes == SHAPE_LINE_BYTES && shape.psn_back == sizeof(uint32_t))
        return write_packets(stream, qps, PLACE_MIDDLE, true, shape, shape.tos, records,
                             spacing.count);
    return write_packets(stream, qps, place, false, shape, stream->tos, records, spacing.count);
}

void stream_burst(struct engine *engine, struct stream *stream, uint64_t bound_ps)
{
    const struct requester *head = stream_head(stream);
    uint32_t packets = stream->group->message_packets;
    enum packet_place place = requester_place(head, packets);

    if (!joins_run(head, place, packets))
        return;

    const struct shape *shape = &stream->shapes[place];
    struct batch *batch = engine->turn.batch;
    struct tx_wire *wire = stream->source.wire;
    struct rte_mbuf **frames = &wire->templates.frames[wire->templates.next];
    struct record *records = &batch->records[batch->record_count];
    struct spacing spacing =
        space_out(stream, place, min_u64(bound_ps, engine->turn.until_ps),
                  RTE_MIN(BATCH_MAX - RTE_MAX(batch->frame_count, batch->record_count),
                          wire->templates.count - wire->templates.next));

    uint32_t count = spacing.count ? write_run(stream, stream->requesters, place,
                                               requester_is_plain(head), spacing, records)
                                   : 0;

    if (!count)
        return;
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
