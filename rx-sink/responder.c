#include "rx-sink/responder.h"

#include "common/roce/psn.h"

struct responder responder_new(const struct flow_conf *conf)
{
    return (struct responder){ .ack_due_ns = TIME_NEVER, .receives = conf->receives };
}

/* Every reply acknowledges what came before the PSN that it names, so no ACK stays owed. */
static void reply(struct responder *responder, uint32_t flow, uint64_t seq, uint8_t syndrome,
                  struct lane_event *out)
{
    responder->owed = 0;
    responder->ack_due_ns = TIME_NEVER;
    /* Written in its place, since a copy would wait for each of its narrow stores. */
    memset(out, 0, sizeof(*out));
    out->kind = EVENT_REPLY;
    out->flow = flow;
    out->seq = seq;
    out->syndrome = syndrome;
    out->msn = responder->msn;
}

void responder_ack(struct responder *responder, uint32_t flow, struct lane_event *out)
{
    reply(responder, flow, responder->expected - 1, ROCE_SYNDROME_ACK, out);
}

static uint32_t refuse(struct responder *responder, const struct rc_packet *packet,
                       uint32_t syndrome, bool injected, struct lane_event *out)
{
    responder->silent = true;
    reply(responder, packet->flow, responder->expected, (uint8_t)syndrome, out);
    out->injected = injected;
    return 1;
}

static uint32_t serve_read(const struct responder *responder, const struct rc_packet *packet,
                           bool replay, struct lane_event *out)
{
    *out = (struct lane_event){ .kind = EVENT_SERVE_READ,
                                .flow = packet->flow,
                                .seq = packet->seq,
                                .bytes = packet->bytes,
                                .msn = responder->msn,
                                .replay = replay };
    return 1;
}

static bool takes_a_receive(uint8_t opcode)
{
    return roce_is(opcode, ROCE_IS_SEND | ROCE_IS_FIRST) ||
           roce_is(opcode, ROCE_IS_WRITE | ROCE_HAS_IMM);
}

static uint32_t accept(struct responder *responder, const struct flow_conf *conf,
                       uint32_t mtu_bytes, const struct rc_packet *packet, uint64_t time_ns,
                       struct lane_event *out)
{
    bool read = packet->opcode == ROCE_READ_REQUEST;

    if (rc_packet_has(packet, ACTION_NAK))
        return refuse(responder, packet, ROCE_SYNDROME_NAK_SEQUENCE, true, out);
    if (rc_packet_has(packet, ACTION_RNR) ||
        (takes_a_receive(packet->opcode) && !responder->receives))
        return refuse(responder, packet, ROCE_SYNDROME_RNR | conf->rnr_timer,
                      rc_packet_has(packet, ACTION_RNR), out);
    if (takes_a_receive(packet->opcode) && responder->receives != CONFIG_ANY)
        responder->receives--;
    responder->silent = false;
    responder->expected += read ? roce_message_packets(packet->bytes, mtu_bytes) : 1;
    if (read || roce_is(packet->opcode, ROCE_IS_LAST))
        responder->msn = psn_add(responder->msn, 1);
    if (rc_packet_has(packet, ACTION_WITHHOLD_ACK))
        return 0;
    if (read)
        return serve_read(responder, packet, false, out);
    if (!packet->ack_req)
        return 0;
    if (++responder->owed < conf->ack_coalesce) {
        responder->ack_due_ns = min_u64(responder->ack_due_ns, time_ns + conf->ack_delay_ns);
        return 0;
    }
    responder_ack(responder, packet->flow, out);
    return 1;
}

static uint32_t answer(struct responder *responder, const struct flow_conf *conf,
                       uint32_t mtu_bytes, const struct rc_packet *packet, uint64_t time_ns,
                       struct lane_event *out)
{
    int64_t ahead = (int64_t)(packet->seq - responder->expected);

    if (!ahead)
        return accept(responder, conf, mtu_bytes, packet, time_ns, out);
    if (ahead > 0)
        return responder->silent
                   ? 0
                   : refuse(responder, packet, ROCE_SYNDROME_NAK_SEQUENCE, false, out);
    if (rc_packet_has(packet, ACTION_WITHHOLD_ACK))
        return 0;
    if (packet->opcode == ROCE_READ_REQUEST)
        return serve_read(responder, packet, true, out);
    responder_ack(responder, packet->flow, out);
    return 1;
}

uint32_t responder_take(struct responder *responder, const struct flow_conf *conf,
                        uint32_t mtu_bytes, const struct rc_packet *packet, uint64_t time_ns,
                        struct lane_event replies[RESPONDER_REPLIES_MAX])
{
    uint32_t count = 0;

    /* Only a rule makes a CNP: a mark from the real path is recorded, and never answered. */
    if (rc_packet_has(packet, ACTION_CNP) || rc_packet_has(packet, ACTION_MARK))
        replies[count++] =
            (struct lane_event){ .kind = EVENT_CNP, .flow = packet->flow, .injected = true };
    return count + answer(responder, conf, mtu_bytes, packet, time_ns, &replies[count]);
}
