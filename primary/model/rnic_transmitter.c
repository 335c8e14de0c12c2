/*
 * What a NIC sends next: control packets first, then ETS among classes, round robin among a class's
 * limiters that are due, and round robin among a limiter's QPs.
 */
#include <math.h>

#include "primary/model/rnic_state.h"

/* The ETS delay is a sum of this many exponential waits: its p99 is then 2.3 times its mean. */
#define ETS_DELAY_STAGES 5

static bool has_data(const struct rnic_qp *qp)
{
    return qp->responder.reads.head || rnic_requester_ready(qp);
}

static void note_busy(struct rnic_class *class)
{
    struct rnic_transmitter *transmitter = &class->nic->transmitter;

    transmitter->busy_classes |= 1U << (class - transmitter->classes);
}

/* When the limiter's next packet may leave, at its present rate. */
static uint64_t due_ps(struct rnic_limiter *limiter)
{
    const struct controller_ops *ops = limiter->nic->controller_ops;

    if (ops->advance)
        ops->advance(limiter->controller, limiter->nic->sim->now_ps);
    return limiter->paced_ps + controller_gap_ps(limiter->controller, limiter->last_wire_bytes);
}

/* An increase brings the departure forward, so it wakes the limiter too. A cut only delays it. */
static void park(struct rnic_limiter *limiter, uint64_t until_ps)
{
    sim_arm(limiter->nic->sim, &limiter->timer, min_u64(until_ps, limiter->controller->rise_ps));
}

/* A wait for the wire is made up for, by at most one packet, so that contention costs no rate. */
static void charge(struct rnic_limiter *limiter, uint64_t was_due_ps, uint32_t wire_bytes)
{
    uint64_t now_ps = limiter->nic->sim->now_ps;
    uint64_t late_ps = now_ps - max_u64(was_due_ps, limiter->joined_ps);

    limiter->paced_ps =
        now_ps - min_u64(late_ps, controller_gap_ps(limiter->controller, wire_bytes));
    limiter->last_wire_bytes = wire_bytes;
    if (limiter->nic->controller_ops->on_send)
        limiter->nic->controller_ops->on_send(limiter->controller, wire_bytes);
}

/* Gives the first QP its turn. NULL if it no longer has anything to send. */
static struct packet *serve_qp(struct rnic_limiter *limiter)
{
    struct rnic_qp *qp = queue_pop(&limiter->round);
    struct packet *packet = NULL;

    if (qp->responder.reads.head)
        packet = rnic_responder_next(qp);
    else if (rnic_requester_ready(qp))
        packet = rnic_requester_next(qp);
    qp->in_round = has_data(qp);
    if (qp->in_round)
        queue_push(&limiter->round, &qp->link);
    return packet;
}

/* Gives the first limiter its turn. NULL if that yields no packet. */
static struct packet *serve_limiter(struct rnic_class *class)
{
    struct rnic_limiter *limiter = queue_pop(&class->round);
    uint64_t time_ps = due_ps(limiter);
    struct packet *packet;

    if (time_ps > class->nic->sim->now_ps) {
        park(limiter, time_ps);
        return NULL;
    }
    packet = serve_qp(limiter);
    if (packet)
        charge(limiter, time_ps, packet->wire_bytes);
    if (limiter->round.head)
        queue_push(&class->round, &limiter->link);
    else
        class->limiters--;
    return packet;
}

/* The control packet of the highest class, or else NULL and the classes that may send data. */
static struct packet *poll_classes(struct rnic_transmitter *transmitter, uint32_t *waiting)
{
    *waiting = 0;
    for (uint32_t left = transmitter->busy_classes & ~transmitter->gate.closed, bit; left;
         left &= ~bit) {
        int index = 31 - __builtin_clz(left);
        struct rnic_class *class = &transmitter->classes[index];

        bit = 1U << index;
        if (class->control.head)
            return queue_pop(&class->control);
        if (!class->round.head)
            transmitter->busy_classes &= ~bit;
        else if (!sim_is_armed(&class->hold))
            *waiting |= bit;
    }
    return NULL;
}

static struct packet *choose(struct rnic_transmitter *transmitter)
{
    struct packet *packet;
    uint32_t waiting;

    while (!(packet = poll_classes(transmitter, &waiting)) && waiting) {
        packet = serve_limiter(&transmitter->classes[arbiter_pick(&transmitter->arbiter, waiting)]);
        if (packet) {
            arbiter_charge(&transmitter->arbiter, packet->wire_bytes);
            break;
        }
    }
    return packet;
}

static void transmit(void *owner)
{
    struct rnic *nic = owner;
    struct rnic_transmitter *transmitter = &nic->transmitter;

    if (transmitter->on_wire || !(transmitter->on_wire = choose(transmitter)))
        return;
    sim_shuffle(&transmitter->done, &transmitter->ties);
    sim_arm(nic->sim, &transmitter->done,
            nic->sim->now_ps + wire_time_ps(&transmitter->wire_time,
                                            transmitter->on_wire->wire_bytes,
                                            nic->world->link_bps));
}

static void finish_packet(void *owner)
{
    struct rnic *nic = owner;

    nic->setup.wire.take(nic->setup.wire.owner, nic->transmitter.on_wire);
    nic->transmitter.on_wire = NULL;
    transmit(nic);
}

void rnic_send_control(void *owner, struct packet *packet)
{
    struct rnic *nic = owner;
    struct rnic_class *class = &nic->transmitter.classes[packet_class(&packet->path)];

    queue_push(&class->control, &packet->link);
    note_busy(class);
    transmit(nic);
}

static void join_round(void *owner)
{
    struct rnic_limiter *limiter = owner;

    limiter->joined_ps = limiter->nic->sim->now_ps;
    queue_push(&limiter->class->round, &limiter->link);
    note_busy(limiter->class);
    transmit(limiter->nic);
}

static struct rnic_limiter *limiter_of(struct rnic_qp *qp)
{
    struct rnic *nic = qp->nic;
    bool shared =
        nic->controller_ops->has_scope && nic->params.rp.limiter_scope == RP_SCOPE_DEST_IP;
    uint32_t class = packet_class(&qp->conf.path);
    struct rnic_limiter *limiter;

    if (qp->limiter)
        return qp->limiter;
    limiter =
        sim_map_obtain(nic->sim, nic->transmitter.limiters, shared ? &qp->conf.path.dst_ip : NULL,
                       shared ? class : qp->qpn, sizeof(*limiter));
    if (!limiter->nic) {
        limiter->nic = nic;
        limiter->class = &nic->transmitter.classes[class];
        sim_timer_init(nic->sim, &limiter->timer, join_round, limiter);
        limiter->controller = controller_init(nic->controller_ops,
                                              sim_alloc(nic->sim, nic->controller_ops->state_bytes),
                                              &nic->params.rp, nic->world->link_bps);
    }
    qp->limiter = limiter;
    return limiter;
}

static bool is_any_class_backlogged(const struct rnic_transmitter *transmitter)
{
    for (uint32_t i = 0; i < MODEL_CLASSES; i++)
        if (transmitter->classes[i].limiters && !sim_is_armed(&transmitter->classes[i].hold))
            return true;
    return false;
}

/* `rp.ets_latency`: a class that was idle waits before it may join a backlogged one. */
static void hold_new_class(struct rnic_class *class)
{
    struct rnic *nic = class->nic;
    double mean_ps = (double)ns_to_ps(nic->params.rp.ets_latency_ns);
    double product = 1;

    if (mean_ps == 0 || !is_any_class_backlogged(&nic->transmitter))
        return;
    for (int stage = 0; stage < ETS_DELAY_STAGES; stage++)
        product *= 1 - random_unit(&nic->transmitter.ets);
    sim_arm(nic->sim, &class->hold,
            nic->sim->now_ps + (uint64_t)(-log(product) * mean_ps / ETS_DELAY_STAGES));
}

void rnic_wake(struct rnic_qp *qp)
{
    if (qp->in_round || !has_data(qp))
        return;

    struct rnic_limiter *limiter = limiter_of(qp);
    bool was_idle = !limiter->round.head;

    qp->in_round = true;
    queue_push(&limiter->round, &qp->link);
    if (!was_idle)
        return;
    if (!limiter->class->limiters)
        hold_new_class(limiter->class);
    limiter->class->limiters++;
    join_round(limiter);
}

void rnic_take_cnp(struct rnic_qp *qp)
{
    const struct controller_ops *ops = qp->nic->controller_ops;

    if (ops->on_cnp)
        ops->on_cnp(limiter_of(qp)->controller, qp->nic->sim->now_ps);
}

void rnic_take_ack(struct rnic_qp *qp, uint64_t packets, uint64_t round_trip_ps)
{
    const struct controller_ops *ops = qp->nic->controller_ops;
    struct rnic_limiter *limiter = qp->limiter;
    double before_bps = limiter->controller->rate_bps;

    if (ops->on_ack)
        ops->on_ack(limiter->controller, qp->nic->sim->now_ps, packets);
    if (ops->on_round_trip && round_trip_ps)
        ops->on_round_trip(limiter->controller, qp->nic->sim->now_ps, round_trip_ps);
    if (limiter->controller->rate_bps > before_bps && sim_is_armed(&limiter->timer))
        park(limiter, due_ps(limiter));
}

void rnic_take_loss(struct rnic_qp *qp)
{
    if (qp->nic->controller_ops->on_loss)
        qp->nic->controller_ops->on_loss(qp->limiter->controller, qp->nic->sim->now_ps);
}

void rnic_transmitter_init(struct rnic *nic)
{
    struct rnic_transmitter *transmitter = &nic->transmitter;

    transmitter->limiters = sim_map_new(nic->sim);
    transmitter->ties = world_random(nic->world, CHANCE_NIC_TIES, nic->setup.index);
    transmitter->ets = world_random(nic->world, CHANCE_ETS, nic->setup.index);
    sim_timer_init(nic->sim, &transmitter->done, finish_packet, nic);
    pause_gate_init(&transmitter->gate, nic->world, transmit, nic);
    for (uint32_t i = 0; i < MODEL_CLASSES; i++) {
        transmitter->classes[i].nic = nic;
        sim_timer_init(nic->sim, &transmitter->classes[i].hold, transmit, nic);
    }
}

void rnic_transmitter_clear(struct rnic *nic)
{
    struct rnic_transmitter *transmitter = &nic->transmitter;
    GHashTableIter limiters;
    struct rnic_limiter *limiter;

    g_hash_table_iter_init(&limiters, transmitter->limiters);
    while (g_hash_table_iter_next(&limiters, NULL, (void **)&limiter))
        sim_cancel(nic->sim, &limiter->timer);
    g_hash_table_remove_all(transmitter->limiters);
    for (uint32_t i = 0; i < MODEL_CLASSES; i++) {
        transmitter->classes[i].round = (struct queue){ 0 };
        transmitter->classes[i].limiters = 0;
    }
}
