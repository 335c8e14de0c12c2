/*
 * The fast path for streams that have no long runs: those with jitter or rules, and several whose
 * packets alternate. It sends what the engine would, in the same order, with fewer questions.
 */
#include "common/util/hot_loop.h"
#include "tx-engine/emit.h"
#include "tx-engine/stream.h"

/* The stream that can send first; of several on one wire, the one that has waited longest. */
static __rte_always_inline struct stream *earliest(struct stream *const *streams, uint32_t count,
                                                   uint64_t *planned_ps)
{
    struct stream *best = streams[0];
    uint64_t best_ps = max_u64(best->source.due_ps, best->source.wire->free_ps);

    for (uint32_t i = 1; i < count; i++) {
        struct stream *stream = streams[i];
        uint64_t at_ps = max_u64(stream->source.due_ps, stream->source.wire->free_ps);
        /* Jitter would make a branch unpredictable. */
        struct stream *const choices[] = { best, stream };
        bool waited_longer = stream->source.due_ps < best->source.due_ps;

        best = choices[(at_ps < best_ps) | ((at_ps == best_ps) & waited_longer)];
        best_ps = min_u64(best_ps, at_ps);
    }
    *planned_ps = best_ps;
    return best;
}

/* The QP's packet, which it has just taken, is in the middle of its message and has no AckReq. */
static __rte_always_inline void send_plain(struct engine *engine, struct stream *stream,
                                           uint32_t nth, uint64_t seq, uint32_t psn,
                                           struct send_time departure, bool ruled)
{
    const struct shape *shape = &stream->shapes[PLACE_MIDDLE];
    struct record record = { .flow = stream->group->first_flow + nth,
                             .psn = psn,
                             .tos = stream->tos };

    if (!ruled || emit_passes_rules(engine, shape, seq, &record, departure))
        emit_shaped(engine, stream->source.wire, shape, nth, record, departure);
}

static __rte_always_inline void interleave(struct engine *engine, uint64_t bound_ps, bool ruled)
{
    const struct batch *batch = engine->turn.batch;
    const struct stream *last = NULL;
    uint32_t even_in_a_row = 0;

    for (uint32_t room = BATCH_MAX - RTE_MAX(batch->frame_count, batch->record_count); room;
         room--) {
        uint64_t planned_ps;
        struct stream *stream = earliest(engine->stream_list, engine->stream_count, &planned_ps);
        struct tx_wire *wire = stream->source.wire;
        uint64_t at_ps = max_u64(planned_ps, engine->turn.now_ps);
        uint32_t nth = stream->ready[stream->head & stream->mask];
        struct requester *qp = &stream->requesters[nth];

        /* An even stream that has the wire to itself again goes faster in a run. */
        even_in_a_row = (even_in_a_row + 1) * (stream->even & (stream == last));
        last = stream;
        if (even_in_a_row == STREAM_SHORT_RUN)
            return;
        /* What a rule has kept back is the engine's to place. */
        if (ruled && engine->kept && engine->kept->due_ps <= at_ps)
            return;
        if (unlikely(at_ps >= bound_ps || !pacer_is_free_at(wire, at_ps) ||
                     !requester_is_plain(qp) || !templates_ready(&wire->templates)))
            return;

        uint64_t seq = qp->next++;

        stream->head++;
        stream->ready[stream->tail++ & stream->mask] = nth;
        stream_advance(stream, PLACE_MIDDLE, at_ps);
        stream->source.due_ps = stream->next_ps < stream->stop_ps ? stream->next_ps : TIME_NEVER;
        send_plain(engine, stream, nth, seq, psn_add(qp->first_psn, seq),
                   (struct send_time){ at_ps, at_ps - planned_ps }, ruled);
    }
}

static HOT_LOOP void interleave_until(struct engine *engine, uint64_t bound_ps)
{
    if (engine->tamper)
        interleave(engine, bound_ps, true);
    else
        interleave(engine, bound_ps, false);
}

void streams_interleave(struct engine *engine, uint64_t bound_ps)
{
    /* Fillers may bring a departure forward, which only the engine allows for. */
    for (uint32_t i = 0; i < engine->wire_count; i++)
        if (engine->wires[i].pacer == PACER_FILLER)
            return;
    interleave_until(engine, min_u64(bound_ps, engine->turn.until_ps));
}
