/* The RC responder: executes requests in order of PSN, keeps some that come early, and answers. */
#include <infiniband/verbs.h>

#include "common/roce/psn.h"
#include "primary/model/rnic_state.h"

#define RNR_TIMER_MASK 0x1fU

/* An ACK that overtook the responses to a READ would tell the requester that they were lost. */
static void release_reply(void *owner, struct packet *reply)
{
    struct rnic_qp *qp = owner;

    if (reply->header.opcode == ROCE_ACK && !qp->responder.reads.head) {
        rnic_send_control(qp->nic, reply);
        return;
    }
    queue_push(&qp->responder.reads, &reply->link);
    rnic_wake(qp);
}

void rnic_responder_init(struct rnic_qp *qp)
{
    qp->responder.expected_psn = qp->conf.receive_psn;
    packet_pipe_init(&qp->responder.replies, qp->nic->sim,
                     (struct packet_sink){ release_reply, qp });
}

static void reply(struct rnic_qp *qp, struct roce_header header, uint64_t delay_ns)
{
    header.dest_qp = qp->conf.peer_qpn;
    header.msn = qp->responder.msn;
    packet_pipe_push(&qp->responder.replies,
                     packet_from_header(qp->nic->sim, &qp->conf.path, &header),
                     rnic_reaction_ps(qp->nic) + ns_to_ps(delay_ns));
}

static void acknowledge(struct rnic_qp *qp)
{
    uint32_t psn = psn_add(qp->responder.expected_psn, PSN_MASK);

    reply(qp, (struct roce_header){ .opcode = ROCE_ACK, .syndrome = ROCE_SYNDROME_ACK, .psn = psn },
          0);
}

static void refuse(struct rnic_qp *qp, uint8_t syndrome)
{
    uint32_t psn = qp->responder.expected_psn;

    qp->responder.nak_sent = true;
    reply(qp, (struct roce_header){ .opcode = ROCE_ACK, .syndrome = syndrome, .psn = psn },
          qp->nic->params.np.nak_latency_ns);
}

static uint16_t verb_of(uint8_t opcode)
{
    return roce_opcodes[opcode].traits & (ROCE_IS_SEND | ROCE_IS_WRITE);
}

static bool has_access(const struct rnic_qp *qp, const struct roce_header *request)
{
    return !roce_is(request->opcode, ROCE_HAS_RETH) || !request->dma_bytes ||
           request->rkey == qp->conf.rkey;
}

static bool is_valid(const struct rnic_qp *qp, const struct roce_header *request)
{
    uint16_t verb = verb_of(request->opcode);

    if (!verb)
        return request->opcode == ROCE_READ_REQUEST && !qp->responder.open_verb;
    if (qp->responder.open_verb != (roce_is(request->opcode, ROCE_IS_FIRST) ? 0 : verb))
        return false;
    if (roce_is(request->opcode, ROCE_IS_LAST))
        return request->payload_bytes <= qp->conf.mtu_bytes;
    return request->payload_bytes == qp->conf.mtu_bytes;
}

static bool uses_receive(uint8_t opcode)
{
    return roce_is(opcode, ROCE_IS_SEND) || roce_is(opcode, ROCE_IS_WRITE | ROCE_HAS_IMM);
}

static void execute_data(struct rnic_qp *qp, const struct roce_header *request)
{
    struct rnic_responder *responder = &qp->responder;

    responder->expected_psn = psn_add(responder->expected_psn, 1);
    responder->message_bytes += request->payload_bytes;
    responder->open_verb = verb_of(request->opcode);
    if (roce_is(request->opcode, ROCE_IS_LAST)) {
        if (uses_receive(request->opcode)) {
            responder->receives--;
            world_complete(qp->nic->world,
                           (struct nic_completion){ .id = qp->id,
                                                    .bytes = responder->message_bytes,
                                                    .nic = qp->nic->setup.index,
                                                    .status = IBV_WC_SUCCESS,
                                                    .receive = true });
        }
        responder->msn = psn_add(responder->msn, 1);
        responder->message_bytes = 0;
        responder->open_verb = 0;
    }
    responder->owes_ack |= request->ack_req;
}

static void execute_read(struct rnic_qp *qp, const struct roce_header *request)
{
    uint32_t packets = roce_message_packets(request->dma_bytes, qp->conf.mtu_bytes);

    qp->responder.expected_psn = psn_add(request->psn, packets);
    qp->responder.msn = psn_add(qp->responder.msn, 1);
    reply(qp, *request, 0);
}

static void take_expected(struct rnic_qp *qp, const struct roce_header *request)
{
    bool valid = is_valid(qp, request);

    qp->responder.nak_sent = false;
    if (!valid || !has_access(qp, request)) {
        refuse(qp, valid ? ROCE_SYNDROME_NAK_ACCESS : ROCE_SYNDROME_NAK_INVALID);
        rnic_requester_fail(qp, IBV_WC_WR_FLUSH_ERR);
    } else if (uses_receive(request->opcode) && !qp->responder.receives) {
        refuse(qp, (uint8_t)(ROCE_SYNDROME_RNR | (qp->conf.rnr_timer & RNR_TIMER_MASK)));
    } else if (request->opcode == ROCE_READ_REQUEST) {
        execute_read(qp, request);
    } else {
        execute_data(qp, request);
    }
}

static void take_duplicate(struct rnic_qp *qp, const struct roce_header *request)
{
    if (verb_of(request->opcode))
        acknowledge(qp);
    else if (request->opcode == ROCE_READ_REQUEST && has_access(qp, request))
        reply(qp, *request, 0);
}

static void nak_gap(struct rnic_qp *qp, uint32_t psn)
{
    struct rnic_responder *responder = &qp->responder;

    if (responder->nak_sent ||
        psn_diff(psn, responder->expected_psn) <= (int32_t)qp->nic->params.np.reorder_window)
        return;
    refuse(qp, ROCE_SYNDROME_NAK_SEQUENCE);
    if (qp->nic->params.np.cnp_on_nak)
        rnic_notify(qp);
}

static bool holds_early(const struct rnic_responder *responder)
{
    return responder->early && g_hash_table_size(responder->early);
}

/* False if the packet is not kept. */
static bool keep_early(struct rnic_qp *qp, struct packet *request, uint32_t ahead)
{
    struct rnic_responder *responder = &qp->responder;
    uint32_t psn = request->header.psn;

    if (ahead > qp->nic->params.np.reorder_window && !request->selective)
        return false;
    if (!responder->early)
        responder->early = sim_table_new(qp->nic->sim);
    if (g_hash_table_contains(responder->early, GUINT_TO_POINTER(psn)))
        return false;
    if (!holds_early(responder) || psn_diff(psn, responder->latest_psn) > 0)
        responder->latest_psn = psn;
    return g_hash_table_insert(responder->early, GUINT_TO_POINTER(psn), request);
}

/* Executes what was waiting for the gap to close, up to the next gap. */
static void take_early(struct rnic_qp *qp)
{
    struct rnic_responder *responder = &qp->responder;
    void *request;

    while (!qp->failed && !responder->nak_sent &&
           g_hash_table_steal_extended(responder->early, GUINT_TO_POINTER(responder->expected_psn),
                                       NULL, &request)) {
        take_expected(qp, &((struct packet *)request)->header);
        packet_free(qp->nic->sim, request);
    }
    if (holds_early(responder))
        nak_gap(qp, responder->latest_psn);
}

void rnic_responder_take(struct rnic_qp *qp, struct packet *request)
{
    int32_t ahead = psn_diff(request->header.psn, qp->responder.expected_psn);

    if (ahead == 0) {
        take_expected(qp, &request->header);
        if (holds_early(&qp->responder))
            take_early(qp);
        if (qp->responder.owes_ack && !qp->responder.nak_sent)
            acknowledge(qp);
        qp->responder.owes_ack = false;
    } else if (ahead < 0) {
        take_duplicate(qp, &request->header);
    } else {
        nak_gap(qp, request->header.psn);
        if (keep_early(qp, request, (uint32_t)ahead))
            return;
    }
    packet_free(qp->nic->sim, request);
}
