/*
 * The fast path: a run of frames from the middle of their messages, with no AckReq. Each QP keeps
 * the headers of the last such frame, and one comparison with those stands for the parser's checks,
 * for finding the QP, and for most of the ICRC. It stops at any other frame, which is
 * left to sink.c.
 */
#include "common/util/hot_loop.h"
#include "rx-sink/sink.h"

#define FETCH_AHEAD_FRAMES 2U

static inline void fetch_payload(const uint8_t *frame, uint32_t bytes)
{
#pragma GCC unroll 4
    for (size_t at = RTE_CACHE_LINE_SIZE; at < bytes; at += RTE_CACHE_LINE_SIZE)
        __builtin_prefetch(frame + at);
}

/* All else that kept headers must share with a frame to stand for its checks. Never 0. */
static inline uint64_t form_of(const struct prediction *prediction, uint8_t port, bool has_pattern)
{
    const struct roce_packet *packet = &prediction->packet;
    const uint8_t parts[] = { (uint8_t)packet->layout.ip, (uint8_t)packet->layout.bth,
                              packet->header.opcode, port };

    return load_be32(parts) | (uint64_t)packet->layout.icrc << 32 |
           (uint64_t)(packet->header.payload_bytes % 4) << 48 | (uint64_t)prediction->v4 << 50 |
           (uint64_t)has_pattern << 51;
}

static inline bool has_kept(const struct rx_qp *qp, uint64_t form,
                            const struct prediction *prediction, const uint8_t *frame)
{
    return likely(qp->kept.form == form) &&
           likely(prediction_agrees(prediction, frame, qp->kept.chunks, prediction->qp_mask));
}

/* The responder of a frame that suits the fast path, now keeping its headers; or NULL. */
static __rte_noinline struct rx_qp *find_and_keep(struct sink *sink,
                                                  const struct prediction *prediction, uint8_t port,
                                                  uint64_t form, const struct icrc_pattern *known,
                                                  const uint8_t *frame)
{
    struct prediction_fields seen = prediction_read(prediction, frame);

    if (seen.ack_req || !prediction_matches(prediction, frame, prediction->frame_bytes))
        return NULL;

    struct rx_qp *qp = qp_table_probe_words(&sink->table, seen.dst_ip, seen.dest_qp);

    if (qp->side != SIDE_RESPONDER || qp->port != port)
        return NULL;
    if (!has_kept(qp, form, prediction, frame)) {
        memcpy(qp->kept.chunks, frame, sizeof(qp->kept.chunks));
        qp->kept.form = form;
        qp->kept.icrc_part = known ? icrc_pattern_fixed_part(known, frame) : 0;
    }
    return qp;
}

static __rte_always_inline size_t take_alike(struct sink *sink, const struct prediction *prediction,
                                             uint8_t port, const struct arrivals *arrivals,
                                             size_t first, size_t end, bool check_icrc, bool ruled)
{
    /* `prediction` is a copy that can stay in registers, so no call is given its address. */
    const struct prediction *shared = &sink->predictions[prediction->packet.header.opcode];
    const struct roce_packet *pattern = &shared->packet;
    const struct qp_table table = sink->table;
    struct record *record = &sink->records[sink->record_count];
    struct checker *checker = &sink->checker;
    const struct icrc_pattern *known = checker_pattern(checker, &pattern->layout);
    const bytes32 blank = *(const bytes32 *)&sink->blank;
    const uint64_t form = form_of(prediction, port, known);
    size_t i = first;

    for (; i < end && likely(arrivals->bytes[i] == prediction->frame_bytes); i++, record++) {
        const uint8_t *frame = arrivals->frames[i];
        struct prediction_fields seen = prediction_read(prediction, frame);
        struct rx_qp *qp = &table.qps[qp_table_first_place(&table, seen.dst_ip, seen.dest_qp)];

        if (unlikely(!has_kept(qp, form, prediction, frame)) &&
            !(qp = find_and_keep(sink, shared, port, form, known, frame)))
            break;
        *(bytes32 *)record = blank;
        if (check_icrc) {
            bool fits = likely(known) &&
                        icrc_pattern_residue_from(known, qp->kept.icrc_part, frame,
                                                  prediction->packet.layout) == known->residue;

            if (unlikely(!fits) || unlikely(!checker_skip(checker))) {
                record->flags = checker_read(checker, fits ? known : NULL, frame, pattern);

                size_t ahead = i + RTE_MAX(checker->may_skip + 1, FETCH_AHEAD_FRAMES);

                if (ahead < end)
                    fetch_payload(arrivals->frames[ahead], prediction->frame_bytes);
                if (record->flags == RECORD_ICRC_BAD)
                    break;
            }
        }
        seen = prediction_read(prediction, frame);
        record->time_ns = arrivals->times_ns[i];
        record->flow = qp->flow;
        record->psn = seen.psn;
        record->tos = seen.tos;
        if (unlikely(qp->flags & QP_READS_STAMPS))
            sink_read_stamp(frame, pattern, record);
        if (ruled)
            continue;
        if (likely(!psn_diff(seen.psn, qp->first_psn + (uint32_t)qp->responder.expected)))
            responder_take_plain(&qp->responder);
        else if (!(qp->flags & QP_ONLY_RECORDS))
            sink_deliver_middles(sink, record, 1);
    }
    if (!check_icrc)
        checker->unread += (uint32_t)(i - first);
    return i;
}

static __rte_noinline size_t take_run(struct sink *sink, const struct prediction *middle,
                                      uint8_t port, const struct arrivals *arrivals, size_t first,
                                      size_t end)
{
    const struct prediction prediction = *middle;
    bool check_icrc = sink->checker.policy != ICRC_NONE;

    /* The first calls are compiled without the tests and offsets that their conditions settle. */
    if (!check_icrc && !sink->tamper && prediction_is_bare_v4(&prediction))
        return take_alike(sink, &prediction, port, arrivals, first, end, false, false);
    if (check_icrc && !sink->tamper && prediction_is_bare_v4(&prediction))
        return take_alike(sink, &prediction, port, arrivals, first, end, true, false);
    if (check_icrc && prediction_is_bare_v4(&prediction))
        return take_alike(sink, &prediction, port, arrivals, first, end, true, true);
    return take_alike(sink, &prediction, port, arrivals, first, end, check_icrc, sink->tamper);
}

uint32_t sink_take_burst(struct sink *sink, const struct prediction *middle, uint8_t port,
                         const struct arrivals *arrivals, uint32_t first, uint32_t end)
{
    end = RTE_MIN(end, first + SINK_BATCH - sink->record_count);
    /* With rules, each packet sees to the timers itself. */
    for (uint32_t i = first; sink->timer_ns != TIME_NEVER && !sink->tamper && i < end; i++)
        if (arrivals->times_ns[i] >= sink->timer_ns)
            end = i;
    sink->blank = record_from_packet(&middle->packet, 0, 0, port);
    sink->blank.flags = 0;

    uint32_t count = (uint32_t)take_run(sink, middle, port, arrivals, first, end) - first;

    if (sink->tamper)
        sink_deliver_middles(sink, &sink->records[sink->record_count], count);
    sink->record_count += count;
    sink->frames += count;
    sink->payloads += count;
    sink->bytes += (uint64_t)count * sink->blank.wire_bytes;
    return count;
}
