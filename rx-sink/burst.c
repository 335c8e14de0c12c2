/*
 * The fast path: a run of frames from the middle of their messages, in order, that need no reply.
 * It stops at the first that is anything else, which is sink_frame()'s.
 */
#include <rte_mbuf.h>

#include "common/util/hot_loop.h"
#include "rx-sink/sink.h"

#define FETCH_AHEAD_FRAMES 2

static inline void fetch_payload(const struct rte_mbuf *frame)
{
    const uint8_t *bytes = rte_pktmbuf_mtod(frame, const uint8_t *);

    for (uint32_t at = RTE_CACHE_LINE_SIZE; at < frame->data_len; at += RTE_CACHE_LINE_SIZE)
        __builtin_prefetch(bytes + at);
}

static __rte_always_inline uint32_t take_alike(struct sink *sink,
                                               const struct prediction *prediction, uint8_t port,
                                               struct rte_mbuf *const *frames,
                                               const uint64_t *times_ns, uint32_t count,
                                               bool check_icrc)
{
    const struct roce_packet *pattern = &sink->prediction.packet;
    const struct qp_table table = sink->table;
    struct record *record = &sink->records[sink->record_count];
    struct checker *checker = &sink->checker;
    const struct icrc_pattern *known = checker_pattern(checker, &pattern->layout);
    const bool reads_all = checker->policy == ICRC_ALL || !checker->behind;
    const bytes32 blank = *(const bytes32 *)&sink->blank;
    size_t i = 0;

    for (; i < count; i++, record++) {
        const uint8_t *frame = rte_pktmbuf_mtod(frames[i], const uint8_t *);

        if (unlikely(!prediction_matches(prediction, frame, frames[i]->data_len)))
            break;

        struct prediction_fields seen = prediction_read(prediction, frame);
        struct rx_qp *qp = qp_table_probe_words(&table, seen.dst_ip, seen.dest_qp);
        uint8_t flags = qp->flags, icrc = 0;

        if (unlikely(qp->side != SIDE_RESPONDER || qp->port != port || seen.ack_req))
            break;
        if (unlikely(seen.psn != psn_add(qp->first_psn, qp->responder.expected)) &&
            !(flags & QP_ONLY_RECORDS))
            break;
        if (check_icrc && reads_all && i + FETCH_AHEAD_FRAMES < count)
            fetch_payload(frames[i + FETCH_AHEAD_FRAMES]);
        if (check_icrc)
            icrc = checker_take_like(checker, known, frame, pattern, prediction->packet.layout);
        if (unlikely(icrc == RECORD_ICRC_BAD))
            break;
        responder_take_plain(&qp->responder); /* nothing reads that of one that only records */
        *(bytes32 *)record = blank;
        record->time_ns = times_ns[i];
        record->flow = qp->flow;
        record->psn = seen.psn;
        record->tos = seen.tos;
        if (check_icrc)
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
    if (!prediction_matches(&sink->prediction, rte_pktmbuf_mtod(frames[0], const uint8_t *),
                            frames[0]->data_len))
        return 0;
    count = RTE_MIN(count, SINK_BATCH - sink->record_count);
    for (uint32_t i = 0; sink->timer_ns != TIME_NEVER && i < count; i++)
        if (times_ns[i] >= sink->timer_ns)
            count = i;
    sink->blank = record_from_packet(&sink->prediction.packet, 0, 0, port);
    sink->blank.flags = 0;
    count = take_run(sink, port, frames, times_ns, count);
    sink->record_count += count;
    sink->frames += count;
    sink->payloads += count;
    sink->bytes += (uint64_t)count * sink->blank.wire_bytes;
    if (sink->record_count == SINK_BATCH)
        sink_flush(sink);
    return count;
}
