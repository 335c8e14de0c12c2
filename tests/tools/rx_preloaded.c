/*
 * rx_preloaded FRAMES alike|unlike|floor SCENARIO KEY=VALUE: the rx stage as the responder of the
 * scenario's one group, on a ring port that is filled with timestamped frames before each poll.
 * Their payloads are alike, or all differ; `floor` gives the former to rx_floor.h in place of the
 * stage. Prints what it did, and the polls' CPU time.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <rte_mbuf_dyn.h>

#include "common/roce/bytes.h"
#include "common/roce/psn.h"
#include "rx-sink/rx.h"
#include "tests/tools/rx_floor.h"

#define LOT_FRAMES 512U
#define RING_ENTRIES 1024U
#define GAP_NS 20U

static bool unlike;
static int (*poll_frames)(struct stage *stage, struct window window, struct error *err);
static struct rte_ring *wire;

static int open_port(struct error *err)
{
    struct shm_port *port = &control.ports[control.port_count++];

    for (uint32_t flow = 0; flow < control.plan.flow_count; flow++)
        control.plan.flows[flow].end[SIDE_RESPONDER].device = 0;
    wire = lone_stage_ring("wire", sizeof(void *), RING_ENTRIES);
    port->rx_pools[0] = rte_pktmbuf_pool_create_by_ops(
        "rx", RING_ENTRIES - 1, 0, 0, RTE_PKTMBUF_HEADROOM + ROCE_FRAME_MAX, 0, "ring_sp_sc");
    if (!wire || !port->rx_pools[0] ||
        rte_mbuf_dyn_rx_timestamp_register(&control.timestamps.offset, &control.timestamps.rx_flag))
        return error_set(err, -ENOMEM, "out of memory");
    port->id = (uint16_t)rte_eth_from_ring(wire);
    port->rx_timestamps = true;
    port->clock.ns_per_tick = 1;
    if (rte_eth_dev_configure(port->id, 1, 1, &(struct rte_eth_conf){ 0 }) ||
        rte_eth_rx_queue_setup(port->id, 0, LOT_FRAMES, 0, NULL, port->rx_pools[0]) ||
        rte_eth_tx_queue_setup(port->id, 0, LOT_FRAMES, 0, NULL) || rte_eth_dev_start(port->id))
        return error_set(err, -ENODEV, "the ring port did not start");
    return 0;
}

/* The QPs take turns, so that no frame follows another of its own QP. */
static void build_frame(struct rte_mbuf *frame, uint64_t nth)
{
    const struct plan *plan = &control.plan;
    uint32_t flow = (uint32_t)(nth % plan->flow_count), packets = plan->groups[0].message_packets;
    uint64_t seq = nth / plan->flow_count;
    bool first = seq % packets == 0, last = (seq + 1) % packets == 0;
    struct roce_path path = plan_path(plan, flow, SIDE_REQUESTER);
    struct roce_header header = {
        .opcode = roce_data_opcode((enum roce_verb)plan->groups[0].conf.verb, first, last),
        .ack_req = last,
        .dest_qp = plan->flows[flow].end[SIDE_RESPONDER].binding.qpn,
        .psn = psn_add(plan->flows[flow].first_psn, seq),
        .payload_bytes = plan->mtu_bytes,
        .dma_bytes = plan->groups[0].conf.message_bytes,
    };
    uint8_t *bytes = rte_pktmbuf_mtod(frame, uint8_t *);
    static uint8_t payload[ROCE_MTU_MAX];

    if (unlike)
        store_be64(payload, nth);
    if (plan->groups[0].stamped)
        store_be64(payload + plan->mtu_bytes - PLAN_STAMP_BYTES, nth * GAP_NS);
    /* Without the check nothing reads a payload, so the buffer's old one will do. */
    if (control.tester.check_icrc != ICRC_NONE)
        frame->pkt_len = roce_build(bytes, &path, &header, payload);
    else
        frame->pkt_len = roce_build_headers(bytes, &path, &header).icrc + ROCE_ICRC_BYTES;
    frame->data_len = (uint16_t)frame->pkt_len;
    frame->ol_flags = control.timestamps.rx_flag;
    *RTE_MBUF_DYNFIELD(frame, (size_t)control.timestamps.offset, uint64_t *) = nth * GAP_NS;
}

static int preload(uint64_t first, struct error *err)
{
    struct rte_mbuf *frames[LOT_FRAMES];

    if (rte_pktmbuf_alloc_bulk(control.ports[0].rx_pools[0], frames, LOT_FRAMES))
        return error_set(err, -ENOMEM, "rx has kept frames");
    for (uint32_t i = 0; i < LOT_FRAMES; i++)
        build_frame(frames[i], first + i);
    rte_ring_enqueue_bulk(wire, (void **)frames, LOT_FRAMES, NULL);
    return 0;
}

static uint64_t take_acks(void)
{
    struct lane_event event;
    uint64_t acks = 0;

    while (!rte_ring_sc_dequeue_elem(control.events[0], &event, sizeof(event)))
        acks += event.kind == EVENT_REPLY && event.syndrome == ROCE_SYNDROME_ACK;
    return acks;
}

static int measure(uint64_t frames, struct error *err)
{
    const _Atomic uint64_t *counters = stage.slot->counters;
    uint64_t cpu_ns = 0, acks = 0;

    for (uint64_t done = 0; done < frames; done += LOT_FRAMES) {
        int rc = preload(done, err);
        uint64_t began_cpu_ns = system_time_ns(CLOCK_THREAD_CPUTIME_ID), began_ns = monotonic_ns();

        if (rc || (rc = poll_frames(&stage, (struct window){ 0, 1 }, err)) < 0)
            return rc;

        /* Both overstate the poll: one by any preemption, the other by a system call. */
        uint64_t wall_ns = monotonic_ns() - began_ns;

        cpu_ns += min_u64(wall_ns, system_time_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns);
        acks += take_acks();
        lone_stage_discard_records();
    }
    /* What a rule still holds back, which is a small part, is let go untimed. */
    if (poll_frames(&stage, (struct window){ NS_PER_S, NS_PER_S + 1 }, err) < 0)
        return -EIO;
    acks += take_acks();
    printf("{\"cpu_ns\": %" PRIu64 ", \"records\": %" PRIu64 ", \"acks\": %" PRIu64
           ", \"icrc_bad\": %" PRIu64 ", \"unread\": %" PRIu64 "}\n",
           cpu_ns, counters[COUNTER_RECORDS], acks, counters[COUNTER_RX_ICRC_BAD],
           counters[COUNTER_RX_PAYLOADS_UNREAD]);
    return 0;
}

int main(int argc, char **argv)
{
    struct error err = { "usage: rx_preloaded FRAMES alike|unlike|floor SCENARIO KEY=VALUE" };

    unlike = argc > 2 && !strcmp(argv[2], "unlike");
    poll_frames = argc > 2 && !strcmp(argv[2], "floor") ? floor_poll : rx_stage.poll;

    bool failed = argc != 5 || lone_stage_open(argv[3], argv[4], &err) || open_port(&err) ||
                  rx_stage.attach(&stage, &err) || rx_stage.enter(&stage, PHASE_LOAD, &err) ||
                  measure(strtoull(argv[1], NULL, 10), &err);

    if (stage.self)
        rx_stage.detach(&stage);
    if (failed)
        fprintf(stderr, "%s\n", err.text);
    return failed;
}
