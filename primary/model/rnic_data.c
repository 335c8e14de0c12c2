/* The data that a QP sends when its turn comes: a request, or the response to a READ. */
#include "common/roce/psn.h"
#include "primary/model/rnic_state.h"

#define ACK_REQUEST_PACKETS 64
#define ACKS_PER_WINDOW 4
#define WINDOW_PACKETS (1U << 22) /* with the largest READ on top, half of all PSNs */

static double window_packets(const struct rnic_qp *qp)
{
    return qp->limiter ? qp->limiter->controller->window_packets : INFINITY;
}

/* It never waits for an ACK that it has not asked for. */
static bool is_held_by_window(const struct rnic_qp *qp)
{
    return qp->requester.asked > qp->requester.acked &&
           (double)(qp->requester.next - qp->requester.acked) >= window_packets(qp);
}

bool rnic_requester_ready(const struct rnic_qp *qp)
{
    const struct rnic_requester *requester = &qp->requester;
    const struct rnic_work *oldest = queue_peek(&requester->works);
    const struct rnic_work *work = requester->cursor;

    if (requester->repairing)
        return true;
    if (!work || requester->rnr_waiting || requester->next - requester->acked >= WINDOW_PACKETS ||
        is_held_by_window(qp))
        return false;
    return work->verb != ROCE_VERB_READ || work == oldest ||
           work->serial - oldest->serial < qp->conf.reads;
}

/* Silence counts only while an answer is owed: a slowly paced QP has not been ignored. */
void rnic_restart_timeout(struct rnic_qp *qp)
{
    struct rnic_requester *requester = &qp->requester;
    struct sim *sim = qp->nic->sim;
    uint64_t timeout_ns = qp->nic->params.rp.ack_timeout_ns;

    if (!timeout_ns)
        timeout_ns = roce_ack_timeout_ns(qp->conf.ack_timeout);
    if (!timeout_ns || requester->asked <= requester->acked || sim_is_armed(&requester->rewind))
        sim_cancel(sim, &requester->timeout);
    else
        sim_arm(sim, &requester->timeout, time_add(sim->now_ps, ns_to_ps(timeout_ns)));
}

/* A window moves only on ACKs. The first packet asks too, to time the path before a queue forms. */
static bool clocks_window(const struct rnic_qp *qp)
{
    const struct rnic_requester *requester = &qp->requester;

    return qp->nic->controller_ops->on_round_trip &&
           (!requester->sent ||
            (double)(ACKS_PER_WINDOW * (requester->next - requester->asked)) >= window_packets(qp));
}

/* Those that are timed lie apart, so that they cover the whole window. */
static void time_packet(struct rnic_qp *qp)
{
    struct rnic_requester *requester = &qp->requester;
    uint32_t end = requester->first_timed + requester->timed_count;
    uint64_t apart = requester->next - requester->timed[(end - 1) % RNIC_TIMED_PACKETS].end;

    if (requester->timed_count == RNIC_TIMED_PACKETS ||
        (requester->timed_count && apart * RNIC_TIMED_PACKETS < requester->next - requester->acked))
        return;
    requester->timed[end % RNIC_TIMED_PACKETS] =
        (struct timed_packet){ requester->next, qp->nic->sim->now_ps };
    requester->timed_count++;
}

static struct packet *build(struct rnic_qp *qp, const struct rnic_work *work, uint64_t number)
{
    uint64_t index = number - work->first;
    uint32_t offset = (uint32_t)index * qp->conf.mtu_bytes;
    struct roce_header header = {
        .opcode = ROCE_READ_REQUEST,
        .dest_qp = qp->conf.peer_qpn,
        .psn = psn_add(qp->conf.send_psn, number),
        .rkey = qp->conf.peer_rkey,
        .vaddr = qp->conf.peer_vaddr + offset,
        .dma_bytes = work->bytes - offset,
    };
    struct packet *packet;

    if (work->verb != ROCE_VERB_READ) {
        header.opcode = roce_data_opcode(work->verb, index == 0, number + 1 == work->end);
        header.payload_bytes = rnic_payload_bytes(qp, work->bytes, index);
    }
    packet = packet_from_header(qp->nic->sim, &qp->conf.path, &header);
    packet->selective = qp->nic->params.rp.recovery == RECOVERY_SELECTIVE;
    return packet;
}

static struct packet *repair(struct rnic_qp *qp)
{
    struct rnic_requester *requester = &qp->requester;
    struct packet *packet = build(qp, queue_peek(&requester->works), requester->acked);

    packet->header.ack_req = true;
    requester->repairing = false;
    requester->timed_count = 0;
    requester->repaired = requester->next > requester->acked + 1 ? requester->acked + 1 : 0;
    requester->asked = max_u64(requester->asked, requester->acked + 1);
    rnic_restart_timeout(qp);
    return packet;
}

struct packet *rnic_requester_next(struct rnic_qp *qp)
{
    struct rnic_requester *requester = &qp->requester;
    struct rnic_work *work = requester->cursor;

    if (requester->repairing)
        return repair(qp);

    struct packet *packet = build(qp, work, requester->next);

    requester->next = work->verb == ROCE_VERB_READ ? work->end : requester->next + 1;

    bool ack_req = packet->header.ack_req =
        requester->next == work->end ||
        (requester->next - work->first) % ACK_REQUEST_PACKETS == 0 || clocks_window(qp);

    if (requester->next == work->end)
        requester->cursor = (struct rnic_work *)work->link.next;
    if (ack_req && requester->next > requester->sent)
        time_packet(qp);
    requester->sent = max_u64(requester->sent, requester->next);
    if (ack_req)
        requester->asked = requester->next;
    if (ack_req && !sim_is_armed(&requester->timeout))
        rnic_restart_timeout(qp);
    return packet;
}

struct packet *rnic_responder_next(struct rnic_qp *qp)
{
    struct rnic_responder *responder = &qp->responder;
    struct packet *read = queue_peek(&responder->reads);
    uint32_t index = responder->read_packets;
    struct roce_header header = read->header;
    bool last;

    if (header.opcode == ROCE_ACK)
        return queue_pop(&responder->reads);
    last = ++responder->read_packets == roce_message_packets(header.dma_bytes, qp->conf.mtu_bytes);
    header.opcode = roce_data_opcode(ROCE_VERB_READ, index == 0, last);
    header.syndrome = ROCE_SYNDROME_ACK;
    header.ack_req = false;
    header.psn = psn_add(header.psn, index);
    header.payload_bytes = rnic_payload_bytes(qp, header.dma_bytes, index);
    if (last) {
        responder->read_packets = 0;
        packet_free(qp->nic->sim, queue_pop(&responder->reads));
    }
    return packet_from_header(qp->nic->sim, &qp->conf.path, &header);
}
