/* Continuous load: a group's QPs on one port take turns at the group's rate. */

#include <glib.h>

#include "tx-engine/emit.h"
#include "tx-engine/sources.h"
#include "tx-engine/stream.h"

#define RANDOM_JITTER UINT64_C(0x300000000)

/* A READ request stands for all the responses that it asks for. */
static uint64_t load_bytes(const struct stream *stream, enum packet_place place)
{
    bool whole = stream->group->message_packets == 1 || stream->group->conf.verb == ROCE_VERB_READ;

    return whole ? stream->message_wire_bytes : stream->shapes[place].wire_bytes;
}

void stream_set_rate(struct stream *stream, uint64_t group_bps, uint64_t from_ps)
{
    const struct plan_group *group = stream->group;
    uint32_t turns = group->conf.spread ? group->conf.senders : group->flow_count;
    double share = (double)stream->qps / turns;
    bool was_silent = !stream->gap_ps[PLACE_FIRST];

    for (enum packet_place place = PLACE_FIRST; place < PLACES; place++) {
        double gap_ps = (double)load_bytes(stream, place) * 8e12 / ((double)group_bps * share);

        stream->gap_ps[place] =
            group_bps ? max_u64((uint64_t)(min_double(gap_ps, 1e17) + 0.5), 1) : 0;
    }
    uint64_t gap_ps = stream->gap_ps[PLACE_MIDDLE];

    /* The group's streams on other ports and lanes fall between this one's packets. */
    if (was_silent)
        stream->next_ps =
            max_u64(stream->next_ps, from_ps) +
            gap_ps / turns * stream->first_qp * (group->conf.spread ? 1 : stream->qps);
    else if (stream->next_ps > from_ps + gap_ps && stream->next_ps > stream->start_ps + gap_ps)
        stream->next_ps = max_u64(from_ps, stream->start_ps) + gap_ps;
    else
        stream->next_ps = max_u64(stream->next_ps, from_ps);
    stream_note_due(stream);
}

/* emit_request() for a WRITE or SEND, which is quick unless a rule does more than mark it. */
static __rte_always_inline enum packet_place emit_data(struct engine *engine, struct stream *stream,
                                                       uint32_t nth, struct requester *qp,
                                                       struct send_time departure)
{
    struct request_packet request = requester_take(qp, stream->group, departure.at_ps / PS_PER_NS);
    const struct shape *shape = &stream->shapes[request.place];
    struct record record = { .flow = stream->group->first_flow + nth,
                             .psn = psn_add(qp->first_psn, request.seq),
                             .tos = stream->tos,
                             .flags = request.ack_req ? RECORD_ACK_REQ : 0 };

    if (!engine->tamper || emit_passes_rules(engine, shape, request.seq, &record, departure))
        emit_shaped(engine, stream->source.wire, shape, nth, record, departure);
    return request.place;
}

/* Returns false if the QP whose turn it was had nothing to send. */
static bool take_turn(struct engine *engine, struct stream *stream, struct send_time departure)
{
    uint32_t nth = stream->ready[stream->head++ & stream->mask];
    uint32_t flow = stream->group->first_flow + nth;
    struct requester *qp = &engine->requesters[flow];
    bool sends = requester_can_send(qp);

    if (sends)
        stream_advance(stream,
                       unlikely(stream->group->conf.verb == ROCE_VERB_READ)
                           ? emit_request(engine, flow, stream->tos, departure)
                           : emit_data(engine, stream, nth, qp, departure),
                       departure.at_ps);
    if (requester_can_send(qp))
        stream->ready[stream->tail++ & stream->mask] = nth;
    else
        qp->queued = false;
    return sends;
}

static void serve_stream(struct engine *engine, struct tx_source *source,
                         struct send_time departure)
{
    struct stream *stream = (struct stream *)source;
    /* Rules may give another source work at once, so they allow one packet a turn. */
    uint64_t bound_ps = engine->tamper ? 0 : min_u64(engine->bound_ps, stream->stop_ps);
    uint32_t first = engine->turn.batch->record_count;

    do {
        if (take_turn(engine, stream, departure) && stream->even && stream->head != stream->tail)
            stream_burst(engine, stream, bound_ps);
        else if (requester_is_plain(stream_head(stream)) && source->wire->pacer != PACER_FILLER)
            break;
    } while (stream->head != stream->tail &&
             max_u64(stream->next_ps, source->wire->free_ps) < bound_ps &&
             pacer_admit(&engine->turn, source->wire, stream->next_ps, &departure));
    stream_note_due(stream);
    if (!stream->even || engine->turn.batch->record_count - first < STREAM_SHORT_RUN)
        streams_interleave(engine, engine->streams_bound_ps);
}

static void enqueue(struct engine *engine, struct stream *stream, uint32_t flow)
{
    engine->requesters[flow].queued = true;
    stream->ready[stream->tail++ & stream->mask] = flow - stream->group->first_flow;
}

static struct stream **stream_of(struct engine *engine, uint32_t flow)
{
    const struct plan_flow *f = &engine->plan->flows[flow];

    return &engine->streams[f->group][f->end[SIDE_REQUESTER].device];
}

void streams_wake(struct engine *engine, uint32_t flow, uint64_t time_ps)
{
    const struct requester *qp = &engine->requesters[flow];
    struct stream *stream = *stream_of(engine, flow);

    if (!stream || qp->queued || !requester_can_send(qp))
        return;
    if (stream->head == stream->tail)
        stream->next_ps = max_u64(stream->next_ps, time_ps);
    enqueue(engine, stream, flow);
    stream_note_due(stream);
}

static struct stream *add_stream(struct engine *engine, uint32_t flow, uint32_t turn)
{
    const struct plan_group *group = engine_group(engine, flow);
    uint32_t places = rte_align32pow2(group->flow_count);
    struct stream *stream =
        engine_add_source(engine, sizeof(*stream) + places * sizeof(stream->ready[0]),
                          &(struct tx_source){ .wire = engine_wire(engine, flow, SIDE_REQUESTER),
                                               .stimulus = true,
                                               .finishes = group->conf.spread,
                                               .is_stream = true,
                                               .serve = serve_stream });

    engine->stream_list = g_renew(struct stream *, engine->stream_list, engine->stream_count + 1);
    engine->stream_list[engine->stream_count++] = stream;
    stream->jitter = group->conf.jitter;
    stream->requesters = &engine->requesters[group->first_flow];
    stream->even = !engine->tamper && group->conf.verb != ROCE_VERB_READ && group->conf.jitter <= 0;
    stream->group = group;
    stream->message_wire_bytes = plan_message_wire_bytes(engine->plan, group);
    stream->shapes = engine->shapes[engine->plan->flows[flow].group];
    stream->mask = places - 1;
    stream->first_qp = turn;
    stream->tos = stream->shapes[PLACE_FIRST].tos;
    stream->next_ps = stream->start_ps = engine_time_ps(engine, group->conf.start_ns);
    stream->stop_ps = group->conf.spread ? TIME_NEVER : engine_time_ps(engine, group->conf.stop_ns);
    stream->random = random_stream(engine->plan->seed, RANDOM_JITTER + flow);
    stream_draw_gap(stream);
    return stream;
}

/* Senders alternate packet by packet, and so do each one's QPs. */
static void open_group(struct engine *engine, uint32_t g)
{
    const struct plan_group *group = &engine->plan->groups[g];
    uint32_t senders = group->conf.senders;

    for (uint32_t i = 0; i < group->flow_count; i++) {
        uint32_t flow = group->first_flow + i % senders * group->conf.qps + i / senders;

        if (!engine_owns(engine, flow, SIDE_REQUESTER))
            continue;

        struct stream **stream = stream_of(engine, flow);

        if (!*stream)
            *stream = add_stream(engine, flow, group->conf.spread ? i % senders : i);
        /* A spread flow's sender counts once on each port. Its QPs wait until dealt a message. */
        if (group->conf.spread) {
            (*stream)->qps +=
                i / senders < plan_group_paths(group) && !(i / senders % group->spread.peers);
            continue;
        }
        (*stream)->qps++;
        enqueue(engine, *stream, flow);
    }
    for (uint32_t port = 0; port < engine->wire_count; port++)
        if (engine->streams[g][port])
            stream_set_rate(engine->streams[g][port], group->rate_bps, 0);
}

void streams_open(struct engine *engine)
{
    for (uint32_t g = 0; g < engine->plan->group_count; g++)
        if (!engine->plan->groups[g].sequenced)
            open_group(engine, g);
}
