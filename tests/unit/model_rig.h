/* Drives the model's core as the tester would: frames and commands in, a log of frames out. */
#pragma once

#include <infiniband/verbs.h>

#include "common/config/model.h"
#include "common/roce/icrc.h"
#include "common/roce/psn.h"
#include "primary/model/fabric.h"
#include "tests/unit/support.h"

#define GBPS UINT64_C(1000000000)
#define US NS_PER_US
#define RIG_MTU 1024U
#define RIG_RKEY 0x77U
#define RIG_FIRST_PSN 0xfffffaU /* every test crosses the wrap */
#define RIG_RECEIVER 8U         /* the receiver's NIC or port; senders have those before it */
#define RIG_LOG_MAX 400000U
#define RIG_WIRE_BYTES 1106U   /* of a middle packet */
#define WRITE_WIRE_BYTES 1122U /* of rig_write() */
#define LINE_GAP_NS 90U        /* between those, at the link's rate */
#define MESSAGE_BYTES 65536U

struct seen {
    uint64_t time_ns;
    uint64_t stamp; /* the last payload bytes */
    uint32_t flow, packet, payload_bytes, msn, wire_bytes;
    uint8_t opcode, syndrome, tos;
    bool ack_req;
};

struct rig {
    struct model_conf conf;
    struct plan plan;
    struct nic_conf nics[RIG_RECEIVER + 1];
    struct nic_connect connect; /* what the next QPs are opened with */
    uint8_t tos[SCENARIO_QPS_MAX];
    struct fabric *fabric;
    uint64_t now_ns;
    struct seen log[RIG_LOG_MAX];
    struct nic_completion completions[RIG_LOG_MAX];
    uint32_t count, completion_count, pauses;
};

static struct rig rig;

static inline void rig_reset(enum role role)
{
    fabric_close(rig.fabric);
    rig.fabric = NULL;
    rig.now_ns = rig.count = rig.completion_count = rig.pauses = rig.plan.flow_count = 0;
    rig.conf = (struct model_conf){
        .params.np = { .cnp_interval_ns = 4 * US, .nak_latency_ns = 2 * US },
        .params.rp = { 0.5, 4 * US, 142 * US, 300 * US, 2000000, 5000000, 50000000, 100000000,
                       .nak_reaction_ns = 3 * US, .target_rtt_ns = 20 * US, .heeds_pause = true },
        .params.cp = { 100 * GBPS, 4000000, 150000, 1500000, 0.2, MARK_DEQUEUE, SCHEDULER_FIFO,
                       .headroom_bytes = HEADROOM_ENOUGH_BYTES },
        .tester.pause_frames = true,
        .link_delay_ns = US,
        .congestion_control = true,
        .weights = { 1, 1, 1, 1, 1, 1, 1, 1 },
        .group_ports = 2,
        .paths = 1,
    };
    rig.connect = (struct nic_connect){ .send_psn = RIG_FIRST_PSN,
                                        .receive_psn = RIG_FIRST_PSN,
                                        .mtu_bytes = RIG_MTU,
                                        .rkey = RIG_RKEY,
                                        .peer_rkey = RIG_RKEY,
                                        .reads = 16,
                                        .ack_timeout = 14,
                                        .retries = 7,
                                        .rnr_timer = 12 };
    rig.plan.role = role;
    rig.plan.seed = 1;
    rig.plan.link_bps = 100 * GBPS;
    rig.plan.mtu_bytes = RIG_MTU;
    for (uint32_t i = 0; i < ARRAY_SIZE(rig.nics); i++)
        rig.nics[i].name[0] = (char)('a' + i);
}

static inline struct roce_ip rig_ip(uint32_t host)
{
    return (struct roce_ip){ { [10] = 0xff, 0xff, 10, 0, 0, (uint8_t)(host + 1) } };
}

/* Adds a flow to the one receiver. Both its QPs are numbered as the flow is. */
static inline struct plan_flow *rig_flow(uint8_t sender)
{
    int role = rig.plan.role;
    uint32_t index = rig.plan.flow_count++;
    struct plan_flow *flow = &rig.plan.flows[index];

    *flow = (struct plan_flow){ .src_port = (uint16_t)(0xc000 | index) };
    flow->end[SIDE_REQUESTER] = (struct plan_end){ .ip = rig_ip(sender),
                                                   .binding.qpn = index,
                                                   .emulated = role == ROLE_NP || role == ROLE_CP,
                                                   .device = role == ROLE_NP ? 0 : sender,
                                                   .number = sender };
    flow->end[SIDE_RESPONDER] = (struct plan_end){ .ip = rig_ip(RIG_RECEIVER),
                                                   .binding.qpn = index,
                                                   .emulated = role == ROLE_RP || role == ROLE_CP,
                                                   .device = RIG_RECEIVER };
    rig.tos[index] = roce_tos(26, ROCE_ECT0);
    return flow;
}

static inline struct roce_path rig_path(uint32_t flow, enum side from)
{
    return (struct roce_path){ .src_ip = rig.plan.flows[flow].end[from].ip,
                               .dst_ip = rig.plan.flows[flow].end[side_other(from)].ip,
                               .src_port = rig.plan.flows[flow].src_port,
                               .tos = rig.tos[flow],
                               .hop_limit = 64 };
}

static inline struct nic_command rig_connect_command(uint32_t flow, enum side side)
{
    const struct plan_end *end = rig.plan.flows[flow].end;
    struct nic_command command = { .kind = NIC_CONNECT,
                                   .id = flow,
                                   .qpn = end[side].binding.qpn,
                                   .nic = end[side].device,
                                   .connect = rig.connect };

    command.connect.path = rig_path(flow, side);
    command.connect.peer_qpn = end[side_other(side)].binding.qpn;
    return command;
}

static inline void rig_start(void)
{
    rig.fabric = fabric_open(&rig.conf, &rig.plan, rig.nics, ARRAY_SIZE(rig.nics));
    for (uint32_t flow = 0; flow < rig.plan.flow_count; flow++) {
        for (enum side side = SIDE_REQUESTER; side <= SIDE_RESPONDER; side++) {
            struct nic_command command = rig_connect_command(flow, side);

            if (!rig.plan.flows[flow].end[side].emulated)
                fabric_command(rig.fabric, &command);
        }
    }
}

/* Builds what the flow's emulated `side` sends. header.psn counts from the first PSN. */
static inline uint32_t rig_build(uint8_t *frame, uint32_t flow, enum side side,
                                 struct roce_header header, enum roce_ecn ecn, uint64_t stamp)
{
    static uint8_t payload[ROCE_MTU_MAX];
    struct roce_path path = rig_path(flow, side);

    path.tos = roce_tos(path.tos >> 2, ecn);
    header.dest_qp = rig.plan.flows[flow].end[side_other(side)].binding.qpn;
    header.psn = psn_add(RIG_FIRST_PSN, header.psn);
    if (header.payload_bytes >= sizeof(stamp))
        memcpy(payload + header.payload_bytes - sizeof(stamp), &stamp, sizeof(stamp));
    return roce_build(frame, &path, &header, payload);
}

static inline void rig_send(uint32_t flow, enum side side, struct roce_header header,
                            enum roce_ecn ecn, uint64_t time_ns)
{
    const struct plan_end *end = &rig.plan.flows[flow].end[side];
    uint8_t frame[ROCE_FRAME_MAX];

    fabric_send(rig.fabric, end->device, end->lane, frame,
                rig_build(frame, flow, side, header, ecn, time_ns), time_ns, NULL);
}

static inline struct roce_header rig_write(uint32_t packet, bool ack_req)
{
    return (struct roce_header){ .opcode = ROCE_WRITE_ONLY,
                                 .psn = packet,
                                 .ack_req = ack_req,
                                 .rkey = RIG_RKEY,
                                 .dma_bytes = RIG_MTU,
                                 .payload_bytes = RIG_MTU };
}

static inline void rig_offer(uint32_t flow, uint32_t packets, uint64_t gap_ns, enum roce_ecn ecn)
{
    for (uint32_t i = 0; i < packets; i++)
        rig_send(flow, SIDE_REQUESTER, rig_write(i, false), ecn, i * gap_ns);
}

static inline void rig_post(uint32_t flow, enum roce_verb verb, uint32_t bytes, uint64_t time_ns)
{
    const struct plan_end *end = &rig.plan.flows[flow].end[SIDE_REQUESTER];

    fabric_command(rig.fabric, &(struct nic_command){ .kind = NIC_POST_SEND,
                                                      .time_ns = time_ns,
                                                      .id = flow,
                                                      .qpn = end->binding.qpn,
                                                      .nic = end->device,
                                                      .send = { verb, bytes } });
}

static inline void rig_log(const struct packet *packet)
{
    uint8_t frame[ROCE_FRAME_MAX];
    uint32_t bytes = packet_to_frame(packet, frame);
    struct seen *seen = &rig.log[rig.count];
    struct roce_packet parsed;
    struct pause_frame pause;

    if (pause_parse(frame, bytes, &pause)) {
        rig.pauses++;
        return;
    }
    assert_int_equal(roce_parse(frame, bytes, bytes, &parsed), ROCE_PARSED);
    assert_true(icrc_check(frame, &parsed));
    assert_true(++rig.count < RIG_LOG_MAX);
    memset(seen, 0, sizeof(*seen)); /* logs are compared bytewise */
    seen->time_ns = ps_to_ns(packet->time_ps);
    seen->flow = parsed.path.src_port & 0x3fffU;
    seen->packet = (parsed.header.psn - RIG_FIRST_PSN) & PSN_MASK;
    seen->payload_bytes = parsed.header.payload_bytes;
    seen->msn = parsed.header.msn;
    seen->wire_bytes = ether_wire_bytes(bytes);
    seen->opcode = parsed.header.opcode;
    seen->syndrome = parsed.header.syndrome;
    seen->tos = parsed.path.tos;
    seen->ack_req = parsed.header.ack_req;
    memcpy(&seen->stamp, frame + parsed.layout.icrc - sizeof(seen->stamp), sizeof(seen->stamp));
}

static inline void rig_run(uint64_t until_ns)
{
    const struct nic_completion *completion;
    const struct packet *packet;

    fabric_run(rig.fabric, until_ns);
    rig.now_ns = until_ns;
    for (uint32_t port = 0; port < HOST_PORTS_MAX; port++)
        for (; (packet = fabric_peek_frame(rig.fabric, port)); fabric_drop_frame(rig.fabric, port))
            rig_log(packet);
    for (; (completion = fabric_peek_completion(rig.fabric)); fabric_drop_completion(rig.fabric)) {
        assert_true(rig.completion_count < RIG_LOG_MAX);
        rig.completions[rig.completion_count++] = *completion;
    }
}

/* Posts every message at once and runs until all is done. Returns the time that took. */
static inline uint64_t rig_transfer_ns(enum roce_verb verb, uint32_t messages, uint32_t bytes)
{
    rig_start();
    for (uint32_t i = 0; i < messages * rig.plan.flow_count; i++)
        rig_post(i % rig.plan.flow_count, verb, bytes, 0);
    rig_run(100 * NS_PER_S);
    assert_int_equal(fabric_wake_ns(rig.fabric), TIME_NEVER);
    assert_int_equal(rig.completion_count, messages * rig.plan.flow_count);
    for (uint32_t i = 0; i < rig.completion_count; i++)
        assert_int_equal(rig.completions[i].status, IBV_WC_SUCCESS);
    return rig.completions[rig.completion_count - 1].time_ns;
}

static inline uint32_t rig_count(uint8_t opcode)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < rig.count; i++)
        count += rig.log[i].opcode == opcode;
    return count;
}

/* A flow's rate between the first and the last of its packets in that time. */
static inline double rig_gbps(uint32_t flow, uint64_t from_ns, uint64_t until_ns)
{
    uint64_t first_ns = 0, last_ns = 0, bytes = 0;

    for (const struct seen *seen = rig.log; seen < rig.log + rig.count; seen++) {
        if (seen->flow != flow || seen->time_ns < from_ns || seen->time_ns >= until_ns)
            continue;
        bytes += first_ns ? seen->wire_bytes : 0;
        first_ns = first_ns ? first_ns : seen->time_ns;
        last_ns = seen->time_ns;
    }
    return bytes ? 8.0 * (double)bytes / (double)(last_ns - first_ns) : 0;
}

static inline int rig_teardown(void **state)
{
    (void)state;
    rig_reset(ROLE_NP);
    return 0;
}
