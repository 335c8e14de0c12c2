/* One group's continuous load on one port, shared by streams.c, its fast paths and phases.c. */
#pragma once

#include "common/util/random.h"
#include "tx-engine/engine.h"

#define CATCH_UP_PACKETS 64 /* after a hold-up, at most so many leave faster than the rate */
#define STREAM_SHORT_RUN 4U /* packets: below it, streams_interleave() beats stream_burst() */

struct stream {
    struct tx_source source;
    const struct plan_group *group;
    const struct shape *shapes;
    struct requester *requesters; /* the group's */
    uint64_t message_wire_bytes;  /* for READ, of its responses */
    uint64_t start_ps, next_ps, stop_ps;
    uint64_t gap_ps[PLACES]; /* after a packet at that place; all 0 while silent */
    uint32_t qps, first_qp;  /* of the group's, in their turns, those on this port and lane */
    uint8_t tos;
    bool even; /* a WRITE or SEND with no jitter, in a trial with no rules for tx */
    double jitter;
    double gap_factor; /* for the next gap; drawn ahead, so that no departure waits for it */
    struct random random;
    uint32_t head, tail, mask;
    uint32_t ready[]; /* a ring of QPs, counted within the group */
};

/* The QP whose turn it is, if any is waiting. */
static inline struct requester *stream_head(const struct stream *stream)
{
    return &stream->requesters[stream->ready[stream->head & stream->mask]];
}

static inline void stream_note_due(struct stream *stream)
{
    bool active = stream->head != stream->tail && stream->gap_ps[PLACE_FIRST] &&
                  stream->next_ps < stream->stop_ps;

    stream->source.due_ps = active ? stream->next_ps : TIME_NEVER;
}

static inline void stream_draw_gap(struct stream *stream)
{
    stream->gap_factor = 1 + stream->jitter * (2 * random_unit(&stream->random) - 1);
}

/* Plans the packet after one that leaves at `at_ps`. */
static inline void stream_advance(struct stream *stream, enum packet_place place, uint64_t at_ps)
{
    uint64_t gap_ps = stream->gap_ps[place];

    if (unlikely(at_ps > stream->next_ps + CATCH_UP_PACKETS * stream->gap_ps[PLACE_MIDDLE]))
        stream->next_ps = at_ps - CATCH_UP_PACKETS * stream->gap_ps[PLACE_MIDDLE];
    if (stream->jitter > 0) {
        gap_ps = (uint64_t)(int64_t)((double)(int64_t)gap_ps * stream->gap_factor);
        stream_draw_gap(stream);
    }
    stream->next_ps += gap_ps;
}

/* What the records of the stream's packets of that shape have in common. */
static inline struct record stream_record(const struct stream *stream, const struct shape *shape)
{
    return (struct record){ .wire_bytes = shape->wire_bytes,
                            .kind = RECORD_SENT,
                            .opcode = shape->opcode,
                            .tos = stream->tos,
                            .port = stream->source.wire->index };
}

/* The stream takes its share of the group's rate from then on. */
void stream_set_rate(struct stream *stream, uint64_t group_bps, uint64_t from_ps);

/*
 * Sends the plain packets of all the streams in order of time, up to the first that is anything
 * else, that the pacer must see, or that does not leave before `bound_ps`.
 */
void streams_interleave(struct engine *engine, uint64_t bound_ps);

/*
 * Follows a packet that the stream has just sent with as many more as are alike and leave before
 * `bound_ps`. The stream must be even, and a QP waiting.
 */
void stream_burst(struct engine *engine, struct stream *stream, uint64_t bound_ps);
