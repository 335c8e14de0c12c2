/*
 * The least that a receiver does with rx_preloaded's frames, in one loop: it compares the headers
 * with their QP's last, checks the PSN, and makes a record. With `checks`, it also checks the
 * headers' part of the ICRC and reads one payload in 16. It knows one port and one layout, finds a
 * QP by an index, treats the ends of a message as its middle, and acknowledges nothing.
 */
#pragma once

#include "common/util/hot_loop.h"
#include "rx-sink/sink.h"
#include "tests/tools/lone_stage.h"

#define FLOOR_QPS 64U
#define FLOOR_MTU 1024U
#define FLOOR_BTH (LINK_HEADER_BYTES + IPV4_HEADER_BYTES + UDP_HEADER_BYTES)
#define FLOOR_PAYLOAD (FLOOR_BTH + ROCE_BTH_BYTES)
#define FLOOR_LAYOUT                                                                               \
    {                                                                                              \
        LINK_HEADER_BYTES, FLOOR_BTH, FLOOR_PAYLOAD, FLOOR_PAYLOAD + FLOOR_MTU                     \
    }

static struct {
    struct rx_qp qps[FLOOR_QPS];
    struct prediction prediction;
    struct icrc_pattern pattern; /* of zeros, as the payloads are */
    struct record records[ARRIVALS_MAX];
    uint64_t surprises; /* so that the compiler keeps every check */
} floor_lane = { .pattern.layout = FLOOR_LAYOUT };

static __rte_always_inline void floor_take(const struct rte_mbuf *mbuf, size_t nth, bool checks)
{
    const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);
    struct rx_qp *qp = &floor_lane.qps[frame[FLOOR_BTH + 7] % FLOOR_QPS];
    const prediction_chunk *seen = (const prediction_chunk *)frame, *kept = qp->kept.chunks;
    const prediction_chunk *mask = floor_lane.prediction.qp_mask;
    prediction_chunk differs = ((seen[0] ^ kept[0]) & mask[0]) | ((seen[1] ^ kept[1]) & mask[1]);
    uint32_t psn = load_be32(frame + FLOOR_BTH + 8) & PSN_MASK, odd = mbuf->data_len < FLOOR_MTU;

    odd |= psn ^ qp->first_psn++;
    if (checks)
        odd |= icrc_pattern_residue_from(&floor_lane.pattern, qp->kept.icrc_part, frame,
                                         (struct roce_layout)FLOOR_LAYOUT);
    if (checks && nth % (CHECKER_UNREAD_MAX + 1) == 0)
        odd |= !icrc_pattern_fits_payload(&floor_lane.pattern, frame);
    floor_lane.surprises += (differs[0] | differs[1] | differs[2] | differs[3] | odd) != 0;
    floor_lane.records[nth] = (struct record){
        .time_ns = *RTE_MBUF_DYNFIELD(mbuf, (size_t)control.timestamps.offset, const uint64_t *),
        .flow = qp->flow,
        .psn = psn,
        .kind = RECORD_RECEIVED,
        .tos = frame[LINK_HEADER_BYTES + 1],
    };
}

static HOT_LOOP void floor_take_burst(struct rte_mbuf *const *mbufs, size_t count, bool checks)
{
    for (size_t i = 0; checks && i < count; i++)
        floor_take(mbufs[i], i, true);
    for (size_t i = 0; !checks && i < count; i++)
        floor_take(mbufs[i], i, false);
}

static inline int floor_poll(struct stage *lane, struct window window, struct error *err)
{
    struct rte_mbuf *mbufs[ARRIVALS_MAX];
    uint16_t count;

    (void)window;
    (void)err;
    while ((count = rte_eth_rx_burst(control.ports->id, 0, mbufs, ARRIVALS_MAX))) {
        floor_take_burst(mbufs, count, control.tester.check_icrc != ICRC_NONE);
        recorder_put_plain(&lane->recorder, floor_lane.records, count, 0);
        rte_mempool_generic_put(mbufs[0]->pool, (void **)mbufs, count, NULL);
    }
    return 0;
}
