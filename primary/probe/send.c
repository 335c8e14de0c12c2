/* What one flow does: a few small writes for its round trip, then large ones for rate and loss. */
#include <poll.h>
#include <unistd.h>

#include "primary/probe/nic.h"

#define PINGS 5
#define PING_BYTES 8
#define PING_PATIENCE_NS (300 * NS_PER_MS) /* it outlasts an ACK timeout */
#define SPIN_NS (200 * NS_PER_US)          /* after so long with no completion, polling rests */
#define REST_US 50
#define BURST_NS NS_PER_MS /* under a rate limit, no message takes longer at that rate */

/* The flows that run at once. */
struct burst {
    struct nic *nic;
    struct flow *flows;
    size_t count;
    uint64_t first_id;
    uint64_t posted[PROBE_FLOWS_MAX], completed[PROBE_FLOWS_MAX], completed_ns[PROBE_FLOWS_MAX];
    uint64_t active_ns;
};

static struct burst burst_of(struct nic *nic, struct flow *flows, size_t count)
{
    nic->serial += PROBE_FLOWS_MAX;
    return (struct burst){ nic, flows, count, nic->serial, .active_ns = monotonic_ns() };
}

static void post(struct burst *burst, size_t index, uint64_t bytes)
{
    const struct nic *nic = burst->nic;
    const struct connection *out = &nic->sides[PROBE_OUT];
    struct ibv_sge piece = { (uintptr_t)nic->mr->addr, (uint32_t)bytes, nic->mr->lkey };
    struct ibv_send_wr *refused, request = { .wr_id = burst->first_id + index,
                                             .sg_list = &piece,
                                             .num_sge = 1,
                                             .opcode = IBV_WR_RDMA_WRITE,
                                             .wr.rdma = { out->address, out->rkey } };

    burst->posted[index]++;
    if (ibv_post_send(burst->flows[index].qp, &request, &refused))
        flow_close(&burst->flows[index]);
}

/* Returns a time before which every completion has been taken, so a late thread fails no flow. */
static uint64_t reap(struct burst *burst)
{
    struct ibv_wc done[SEND_DEPTH];
    uint64_t before_ns = monotonic_ns();
    int count = ibv_poll_cq(burst->nic->cq, SEND_DEPTH, done);

    if (count > 0)
        burst->active_ns = monotonic_ns();
    else if (before_ns - burst->active_ns > SPIN_NS)
        g_usleep(REST_US);
    for (int i = 0; i < count; i++) {
        uint64_t index = done[i].wr_id - burst->first_id;

        if (index >= burst->count)
            continue;
        if (done[i].status != IBV_WC_SUCCESS) {
            flow_close(&burst->flows[index]);
            continue;
        }
        burst->completed[index]++;
        burst->completed_ns[index] = burst->active_ns;
    }
    return before_ns;
}

static void ping(struct nic *nic, struct flow *flow)
{
    struct burst burst = burst_of(nic, flow, 1);
    uint64_t deadline_ns = burst.active_ns + max_u64(PING_PATIENCE_NS, nic->order.send.duration_ns);

    while (flow->qp && burst.completed[0] < PINGS && burst.completed[0] == burst.posted[0]) {
        uint64_t posted_ns = burst.active_ns = monotonic_ns();

        post(&burst, 0, PING_BYTES);
        while (flow->qp && burst.completed[0] < burst.posted[0] && reap(&burst) < deadline_ns)
            continue;
        if (burst.completed[0] == burst.posted[0])
            flow->rtt_ns = min_u64(flow->rtt_ns ? flow->rtt_ns : UINT64_MAX,
                                   max_u64(burst.completed_ns[0] - posted_ns, 1));
    }
    if (!flow->rtt_ns)
        flow_close(flow);
}

/* A message leaves only once the rate limit has allowed for all of it. */
static void stream(struct nic *nic, struct flow *flows, size_t count)
{
    const __auto_type order = &nic->order.send;
    uint64_t mtu_bytes = nic->sides[PROBE_OUT].mtu_bytes;
    double packet_ns = order->rate_bps
                           ? 8e9 * (double)(mtu_bytes + PROBE_WIRE_BYTES) / (double)order->rate_bps
                           : 0;
    uint64_t most = packet_ns > 0 ? (uint64_t)((double)BURST_NS / packet_ns) : MESSAGE_PACKETS;
    uint64_t packets = CLAMP(min_u64(most, order->packets / 8), 1, MESSAGE_PACKETS), sent = 0;
    struct burst burst = burst_of(nic, flows, count);
    uint64_t start_ns = burst.active_ns, elapsed_ns = 0;

    for (bool busy = true; busy && elapsed_ns < 2 * order->duration_ns;) {
        elapsed_ns = reap(&burst) - start_ns;
        busy = false;
        for (size_t turn = 0, first = sent / packets; turn < count; turn++) {
            size_t i = (first + turn) % count;
            bool more =
                elapsed_ns < order->duration_ns && burst.posted[i] * packets < order->packets;

            if (flows[i].qp && more && burst.posted[i] - burst.completed[i] < SEND_DEPTH &&
                (double)(sent + packets) * packet_ns <= (double)elapsed_ns) {
                post(&burst, i, packets * mtu_bytes);
                sent += packets;
            }
            busy |= flows[i].qp && (more || burst.completed[i] < burst.posted[i]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        bool whole = burst.completed[i] && burst.completed[i] == burst.posted[i];

        flows[i].packets = burst.completed[i] * packets;
        flows[i].elapsed_ns = whole ? burst.completed_ns[i] - start_ns : elapsed_ns;
        flow_close(&flows[i]);
    }
}

static bool orchestrator_has_left(void)
{
    struct pollfd input = { STDIN_FILENO, POLLRDHUP, 0 };

    return poll(&input, 1, 0) > 0;
}

/* The counters are the port's. They are the flow's too, since no other requester is at work. */
void nic_send(struct nic *nic)
{
    struct connection *out = &nic->sides[PROBE_OUT];
    int64_t before = nic_resends(nic);

    if (nic->order.send.together) {
        stream(nic, out->flows, out->count);
        return;
    }
    for (struct flow *flow = out->flows; flow < out->flows + out->count; flow++) {
        if (orchestrator_has_left())
            return;
        ping(nic, flow);
        stream(nic, flow, 1);
        if (before < 0)
            continue;
        nic_await_counters(nic);

        int64_t after = nic_resends(nic);

        flow->resends = after >= before ? (uint64_t)(after - before) : PROBE_UNCOUNTED;
        before = after;
    }
    if (nic->order.send.trace)
        nic_trace(nic);
}
