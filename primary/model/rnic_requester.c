/* The RC requester: takes messages, completes them, and goes back for what is lost. */
#include <infiniband/verbs.h>

#include "common/roce/psn.h"
#include "primary/model/rnic_state.h"

static void complete_oldest(struct rnic_qp *qp, uint8_t status)
{
    struct rnic_work *work = queue_pop(&qp->requester.works);

    world_complete(qp->nic->world, (struct nic_completion){ .id = work->id,
                                                            .bytes = work->bytes,
                                                            .nic = qp->nic->setup.index,
                                                            .status = status });
    sim_free(qp->nic->sim, work, sizeof(*work));
}

void rnic_requester_fail(struct rnic_qp *qp, uint8_t status)
{
    qp->failed = true;
    qp->requester.cursor = NULL;
    qp->requester.repairing = false;
    sim_cancel(qp->nic->sim, &qp->requester.timeout);
    sim_cancel(qp->nic->sim, &qp->requester.rewind);
    for (; qp->requester.works.head; status = IBV_WC_WR_FLUSH_ERR)
        complete_oldest(qp, status);
}

static void go_back(struct rnic_qp *qp)
{
    qp->requester.rnr_waiting = qp->requester.repairing = false;
    qp->requester.repaired = 0;
    qp->requester.timed_count = 0;
    qp->requester.next = qp->requester.asked = qp->requester.acked;
    qp->requester.cursor = queue_peek(&qp->requester.works);
    rnic_wake(qp);
}

static void recover(void *owner)
{
    struct rnic_qp *qp = owner;
    struct rnic_requester *requester = &qp->requester;
    uint64_t lost = requester->lost;

    requester->lost = 0;
    if (!lost || requester->rnr_waiting) {
        go_back(qp);
        return;
    }
    /* One that was only late may have been acknowledged meanwhile. */
    requester->repairing = requester->acked + 1 == lost && requester->acked < requester->next;
    rnic_restart_timeout(qp);
    rnic_wake(qp);
}

static void retry_after(struct rnic_qp *qp, uint64_t delay_ns)
{
    struct sim *sim = qp->nic->sim;

    if (sim_is_armed(&qp->requester.rewind))
        return;
    rnic_take_loss(qp);
    if (qp->requester.retries++ >= qp->conf.retries)
        rnic_requester_fail(qp, IBV_WC_RETRY_EXC_ERR);
    else
        sim_arm(sim, &qp->requester.rewind, sim->now_ps + ns_to_ps(delay_ns));
}

static void time_out(void *owner)
{
    retry_after(owner, 0);
}

void rnic_requester_init(struct rnic_qp *qp)
{
    sim_timer_init(qp->nic->sim, &qp->requester.timeout, time_out, qp);
    sim_timer_init(qp->nic->sim, &qp->requester.rewind, recover, qp);
}

void rnic_requester_post(struct rnic_qp *qp, struct rnic_work *work)
{
    struct rnic_requester *requester = &qp->requester;

    work->serial = requester->serial++;
    work->first = requester->posted;
    work->end = work->first + roce_message_packets(work->bytes, qp->conf.mtu_bytes);
    requester->posted = work->end;
    queue_push(&requester->works, &work->link);
    if (qp->failed) {
        complete_oldest(qp, IBV_WC_WR_FLUSH_ERR);
        return;
    }
    if (!requester->cursor)
        requester->cursor = work;
    rnic_wake(qp);
}

/* Takes the packets before `end`, all of the oldest message, as done. */
static void advance(struct rnic_qp *qp, uint64_t end)
{
    struct rnic_requester *requester = &qp->requester;
    const struct rnic_work *oldest = queue_peek(&requester->works);

    requester->acked = end;
    requester->retries = 0;
    requester->read_gap = requester->repairing = false;
    if (end == oldest->end)
        complete_oldest(qp, IBV_WC_SUCCESS);
    if (requester->next <= end) {
        requester->next = end;
        requester->cursor = queue_peek(&requester->works);
    }
}

/* Acknowledges all before `end`. False if READ responses are missing: only they complete a READ. */
static bool acknowledge(struct rnic_qp *qp, uint64_t end)
{
    struct rnic_requester *requester = &qp->requester;

    while (requester->acked < end) {
        const struct rnic_work *oldest = queue_peek(&requester->works);

        if (oldest->verb == ROCE_VERB_READ)
            return false;
        advance(qp, min_u64(end, oldest->end));
    }
    return true;
}

/* Whether the peer acknowledged a repair and nothing more, and so kept no packet after it. */
static bool repair_fell_short(const struct rnic_requester *requester)
{
    return requester->repaired && requester->acked == requester->repaired;
}

static void take_sequence_nak(struct rnic_qp *qp)
{
    struct rnic_requester *requester = &qp->requester;
    const struct rnic_work *oldest = queue_peek(&requester->works);

    if (qp->nic->params.rp.recovery == RECOVERY_SELECTIVE && oldest->verb != ROCE_VERB_READ &&
        !repair_fell_short(requester) && (requester->lost || !sim_is_armed(&requester->rewind)))
        requester->lost = requester->acked + 1;
    else
        requester->lost = 0;
    retry_after(qp, qp->nic->params.rp.nak_reaction_ns);
}

static void take_nak(struct rnic_qp *qp, uint8_t syndrome)
{
    struct sim *sim = qp->nic->sim;

    if (roce_syndrome_is_rnr(syndrome)) {
        qp->requester.rnr_waiting = true;
        qp->requester.repairing = false;
        sim_arm(sim, &qp->requester.rewind,
                sim->now_ps + ns_to_ps(roce_rnr_wait_ns(syndrome & (ROCE_SYNDROME_RNR - 1))));
    } else if (syndrome == ROCE_SYNDROME_NAK_SEQUENCE) {
        take_sequence_nak(qp);
    } else if (syndrome == ROCE_SYNDROME_NAK_INVALID) {
        rnic_requester_fail(qp, IBV_WC_REM_INV_REQ_ERR);
    } else {
        rnic_requester_fail(qp, syndrome == ROCE_SYNDROME_NAK_ACCESS ? IBV_WC_REM_ACCESS_ERR
                                                                     : IBV_WC_REM_OP_ERR);
    }
}

static void report_progress(struct rnic_qp *qp, uint64_t packets)
{
    struct rnic_requester *requester = &qp->requester;
    uint64_t round_trip_ps = 0;

    for (; requester->timed_count; requester->timed_count--, requester->first_timed++) {
        struct timed_packet *timed = &requester->timed[requester->first_timed % RNIC_TIMED_PACKETS];

        if (timed->end > requester->acked)
            break;
        round_trip_ps = qp->nic->sim->now_ps - timed->start_ps;
    }
    rnic_take_ack(qp, packets, round_trip_ps);
}

void rnic_requester_take(struct rnic_qp *qp, const struct roce_header *response)
{
    struct rnic_requester *requester = &qp->requester;
    int32_t ahead = psn_diff(response->psn, psn_add(qp->conf.send_psn, requester->acked));
    uint64_t acked_before = requester->acked, packet = acked_before + (uint64_t)ahead;
    bool is_read = roce_is(response->opcode, ROCE_IS_READ);
    bool is_ack = !is_read && roce_syndrome_is_ack(response->syndrome);

    if (ahead < 0 || packet >= requester->sent)
        return;
    if (!acknowledge(qp, is_ack ? packet + 1 : packet)) {
        if (!requester->read_gap)
            retry_after(qp, qp->nic->params.rp.nak_reaction_ns);
        requester->read_gap = true;
    } else if (is_read) {
        advance(qp, packet + 1);
    } else if (!is_ack) {
        take_nak(qp, response->syndrome);
    } else if (repair_fell_short(requester)) {
        take_sequence_nak(qp);
    }
    if (qp->failed)
        return;
    if (requester->acked > acked_before)
        report_progress(qp, requester->acked - acked_before);
    rnic_restart_timeout(qp);
    rnic_wake(qp);
}
