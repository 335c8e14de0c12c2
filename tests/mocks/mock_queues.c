/* The mock NIC's queues: which frames it takes in, and how long it keeps those that it sends. */
#include <stdlib.h>

#include <rte_mbuf_dyn.h>

#include "tests/mocks/mock_nic.h"

#define HELD_FRAMES 512U
#define COMPLETION_FRAMES 32U /* MLX5_TX_COMP_THRESH */
#define SLOW_NS (300 * NS_PER_MS)
#define INLINE_BYTES 128 /* a shorter one is copied, and free at once */

struct tx_queue {
    struct {
        struct rte_mbuf *frame;
        uint64_t completes_ns; /* with all before it; 0 if no completion was asked for */
    } held[HELD_FRAMES];
    uint32_t tail, asked, head;
    bool stamped, sent;
};

struct rx_queue {
    uint64_t emptied_ns[MOCK_RX_DESCRIPTORS]; /* when each descriptor was last polled */
    uint32_t next;
};

static struct {
    struct tx_queue queues[2];
    struct rx_queue rx_queues[2];
    bool received[2], left;
} ports[MOCK_PORTS];

static uint64_t *stamp_of(struct rte_mbuf *frame)
{
    static int offset;

    if (!offset)
        offset = rte_mbuf_dynfield_lookup(RTE_MBUF_DYNFIELD_TIMESTAMP_NAME, NULL);
    return RTE_MBUF_DYNFIELD(frame, (size_t)offset, uint64_t *);
}

static bool is_roce(const struct rte_mbuf *frame)
{
    return memmem(rte_pktmbuf_mtod(frame, const void *), min_u64(frame->data_len, 64), "\x12\xb7",
                  2);
}

static bool first_time(bool *seen)
{
    bool first = !*seen;

    *seen = true;
    return first;
}

/* Up to the traffic class of a tagged IPv6 packet. */
static void log_sent(uint16_t id, const uint8_t *frame)
{
    char text[41];

    for (size_t i = 0; i < 20; i++)
        snprintf(text + 2 * i, 3, "%02x", frame[i]);
    mock_ports[id].has_sent = true;
    mock_log("sent %u %.39s\n", id, text);
}

static bool passes_mac_filter(uint16_t id, const struct rte_mbuf *frame)
{
    const struct rte_ether_addr *to = rte_pktmbuf_mtod(frame, const struct rte_ether_addr *);
    struct rte_ether_addr own;

    rte_eth_macaddr_get(id, &own);
    if (!is_roce(frame))
        return true;
    if (rte_is_same_ether_addr(to, &own))
        return !mock_has("keeps_roce");
    return rte_is_same_ether_addr(to, &mock_ports[id].second_mac) && !mock_has("one_mac");
}

/* A frame is lost if the next descriptor was still full when it came. */
static bool takes_descriptor(uint16_t id, struct rx_queue *queue, uint64_t came_ns)
{
    uint64_t *emptied_ns = &queue->emptied_ns[queue->next % mock_ports[id].rx_descriptors];

    if (*emptied_ns > came_ns) {
        if (!mock_ports[id].missed++)
            mock_log("missed %u\n", id);
        return false;
    }
    *emptied_ns = system_time_ns(CLOCK_REALTIME);
    queue->next++;
    return true;
}

static uint16_t receive(uint16_t id, uint16_t queue, struct rte_mbuf **frames, uint16_t count,
                        uint16_t most, void *unused)
{
    uint16_t kept = 0;

    (void)most;
    (void)unused;
    for (uint16_t i = 0; i < count; i++) {
        if (mock_ports[id].isolated && mock_steer(&mock_ports[id], frames[i]) != queue) {
            if (is_roce(frames[i]) && mock_steer(&mock_ports[id], frames[i]) < 0 &&
                first_time(&ports[id].left))
                mock_log("left %u\n", id);
            rte_pktmbuf_free(frames[i]);
            continue;
        }
        if (!passes_mac_filter(id, frames[i]) ||
            !takes_descriptor(id, &ports[id].rx_queues[queue], *stamp_of(frames[i]) * NS_PER_US)) {
            rte_pktmbuf_free(frames[i]);
            continue;
        }
        *stamp_of(frames[i]) = mock_ticks(*stamp_of(frames[i]) * NS_PER_US);
        if (is_roce(frames[i]) && first_time(&ports[id].received[queue]))
            mock_log("received %u lane %u\n", id, queue);
        frames[kept++] = frames[i];
    }
    return kept;
}

/* It goes by the timestamps' clock. Only mlx5_txpp_convert_tx_ts(), with tx_pp, counts faults. */
static void check_stamp(uint16_t id, struct tx_queue *queue, struct rte_mbuf *frame)
{
    bool absurd =
        llabs((long long)(*stamp_of(frame) - mock_ticks(system_time_ns(CLOCK_REALTIME)))) >
        (long long)mock_ticks(5 * NS_PER_S);

    if (first_time(&queue->stamped))
        mock_log("%s %u\n", absurd ? "misscheduled" : "scheduled", id);
    if (mock_tx_pp_ns(id) && (absurd || mock_has("unsteady")))
        mock_ports[id].schedule_errors++;
}

static void free_until(struct tx_queue *queue, uint32_t end)
{
    while (queue->tail != end)
        rte_pktmbuf_free(queue->held[queue->tail++ % HELD_FRAMES].frame);
}

/* mlx5_tx_handle_completion(), which takes two at most. */
static void take_completions(struct tx_queue *queue)
{
    for (uint32_t at = queue->tail, taken = 0; at != queue->head && taken < 2; at++) {
        uint64_t completes_ns = queue->held[at % HELD_FRAMES].completes_ns;

        if (completes_ns && completes_ns <= monotonic_ns()) {
            free_until(queue, at + 1);
            taken++;
        }
    }
}

/* mlx5_tx_descriptor_status() */
static int descriptor_status(void *theirs, uint16_t offset)
{
    for (uint16_t id = 0; id < MOCK_PORTS; id++) {
        for (uint16_t lane = 0; lane < mock_lane_count(); lane++) {
            struct tx_queue *queue = &ports[id].queues[lane];

            if (rte_eth_fp_ops[id].txq.data[lane] != theirs)
                continue;
            take_completions(queue);
            return offset < queue->head - queue->tail ? RTE_ETH_TX_DESC_FULL : RTE_ETH_TX_DESC_DONE;
        }
    }
    abort();
}

static uint16_t transmit(uint16_t id, uint16_t lane, struct rte_mbuf **frames, uint16_t count,
                         void *unused)
{
    struct tx_queue *queue = &ports[id].queues[lane];

    (void)unused;
    take_completions(queue);
    for (uint16_t i = 0; i < count; i++) {
        if (is_roce(frames[i]) && first_time(&queue->sent))
            log_sent(id, rte_pktmbuf_mtod(frames[i], const uint8_t *));
        if (frames[i]->ol_flags)
            check_stamp(id, queue, frames[i]);
        if (frames[i]->pkt_len <= INLINE_BYTES)
            continue;
        if (queue->head - queue->tail == HELD_FRAMES)
            free_until(queue, queue->tail + 1);
        rte_mbuf_refcnt_update(frames[i], 1);
        queue->held[queue->head % HELD_FRAMES].frame = frames[i];
        queue->held[queue->head++ % HELD_FRAMES].completes_ns = 0;
    }
    if (queue->head - queue->asked >= COMPLETION_FRAMES) { /* mlx5_tx_request_completion() */
        queue->asked = queue->head;
        queue->held[(queue->head - 1) % HELD_FRAMES].completes_ns =
            monotonic_ns() + (mock_has("slow") ? SLOW_NS : 0);
    }
    return count;
}

void mock_intercept(uint16_t id)
{
    for (uint16_t lane = 0; lane < mock_lane_count(); lane++)
        if (!rte_eth_add_rx_callback(id, lane, receive, NULL) ||
            !rte_eth_add_tx_callback(id, lane, transmit, NULL))
            abort();
    rte_eth_fp_ops[id].tx_descriptor_status = descriptor_status;
}
