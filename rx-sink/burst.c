/*
 * The fast path: a run of frames from the middle of their messages, in order, that need no reply.
 * It stops at the first that is anything else, which is sink_frame()'s.
 */
#include <rte_mbuf.h>

#include "common/util/hot_loop.h"
#include "rx-sink/sink.h"

static __rte_always_inline uint32_t take_alike(struct sink *sink,
                                               const struct prediction *prediction, uint8_t port,
                                               struct rte_mbuf *const *frames,
                                               const uint64_t *times_ns, uint32_t count,
                                               bool check_icrc)
{
    const struct roce_packet *pattern = &sink->prediction.packet;
    const struct qp_table table = sink->table;
    const uint64_t timer_ns = sink->timer_ns;
    struct record *blank = &sink->blank;
    struct record *record = &sink->records[sink->record_count];
    struct checker *checker = &sink->checker;
    const struct icrc_pattern *known = checker_pattern(checker, &pattern->layout);
    size_t i = 0;

    *blank = record_from_packet(pattern, 0, 0, port);
    blank->flags = 0;
    for (; i < count; i++, record++) {
        const uint8_t *frame = rte_pktmbuf_mtod(frames[i], const uint8_t *);
        uint64_t time_ns = times_ns[i];

        if (unlikely(time_ns >= timer_ns ||
                     !prediction_matches(prediction, frame, frames[i]->data_len)))
            break;

        struct prediction_fields seen = prediction_read(prediction, frame);
        struct rx_qp *qp = qp_table_probe_words(&table, seen.dst_ip, seen.dest_qp);
        uint8_t flags = qp->flags, icrc = 0;

        if (unlikely(!qp->qpn || qp->port != port || qp->side != SIDE_RESPONDER || seen.ack_req))
            break;
        if (unlikely(!(flags & QP_ONLY_RECORDS) &&
                     seen.psn != psn_add(qp->first_psn, qp->responder.expected)))
            break;
        if (check_icrc)
            icrc = checker_take_like(checker, known, frame, pattern, prediction->packet.layout);
        if (unlikely(icrc == RECORD_ICRC_BAD))
            break;
        if (!(flags & QP_ONLY_RECORDS))
            responder_take_plain(&qp->responder);

        uint32_t flow = qp->flow;

        *record = *blank;
        record->time_ns = time_ns;
        record->flow = flow;
        record->psn = seen.psn;
        record->tos = seen.tos;
        record->flags = icrc;
        if (unlikely(flags & QP_READS_STAMPS))
            sink_read_stamp(frame, pattern, record);
    }
    if (!check_icrc)
        checker->unread += (uint32_t)i;
    return (uint32_t)i;
}

static HOT_LOOP uint32_t take_run(struct sink *sink, uint8_t port, struct rte_mbuf *const *frames,
                                  const uint64_t *times_ns, uint32_t count)
{
    const struct prediction prediction = sink->prediction;
    bool check_icrc = sink->checker.policy != ICRC_NONE;

    /* The first calls are compiled without the tests and offsets that their conditions settle. */
    if (!check_icrc && prediction_is_bare_v4(&prediction))
        return take_alike(sink, &prediction, port, frames, times_ns, count, false);
    if (prediction_is_bare_v4(&prediction))
        return take_alike(sink, &prediction, port, frames, times_ns, count, true);
    return take_alike(sink, &prediction, port, frames, times_ns, count, check_icrc);
}

uint32_t sink_burst(struct sink *sink, uint8_t port, struct rte_mbuf *const *frames,
                    const uint64_t *times_ns, uint32_t count)
{
    if (sink->tamper || sink->guard ||
        !prediction_matches(&sink->prediction, rte_pktmbuf_mtod(frames[0], const uint8_t *),
                            frames[0]->data_len))
        return 0;
    count = take_run(sink, port, frames, times_ns, RTE_MIN(count, SINK_BATCH - sink->record_count));
    sink->record_count += count;
    sink->frames += count;
    sink->payloads += count;
    sink->bytes += (uint64_t)count * sink->blank.wire_bytes;
    if (sink->record_count == SINK_BATCH)
        sink_flush(sink);
    return count;
}
