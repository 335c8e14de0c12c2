/* A NIC's QPs, its doorbell, and the sorting of what arrives. */
#include "primary/model/rnic_state.h"

static struct rnic_qp *find_qp(struct rnic *nic, uint32_t qpn)
{
    struct rnic_qp **recent = &nic->recent[qpn % RNIC_RECENT_QPS];

    if (!*recent || (*recent)->qpn != qpn)
        *recent = sim_map_find(nic->qps, NULL, qpn);
    return *recent;
}

/* The open QP that the packet belongs to, if it is intact. */
static inline struct rnic_qp *qp_of(struct rnic *nic, const struct packet *packet)
{
    struct rnic_qp *qp = find_qp(nic, packet->header.dest_qp);

    if (!qp || qp->failed || packet->corrupt ||
        !roce_ip_equal(&packet->path.src_ip, &qp->conf.path.dst_ip))
        return NULL;
    return qp;
}

static void take_feedback(void *owner, struct packet *packet)
{
    struct rnic *nic = owner;
    struct rnic_qp *qp = qp_of(nic, packet);

    if (qp && packet->header.opcode == ROCE_CNP)
        rnic_take_cnp(qp);
    else if (qp)
        rnic_requester_take(qp, &packet->header);
    packet_free(nic->sim, packet);
}

static void take_request(struct rnic *nic, struct packet *packet)
{
    struct rnic_qp *qp = qp_of(nic, packet);

    if (qp && roce_is(packet->header.opcode, ROCE_IS_RC | ROCE_IS_REQUEST))
        rnic_responder_take(qp, packet);
    else
        packet_free(nic->sim, packet);
}

/* Hands a RoCE packet to the part that it is for. */
static void sort_packet(void *owner, struct packet *packet)
{
    struct rnic *nic = owner;
    uint8_t opcode = packet->header.opcode;
    struct rnic_qp *marked;

    if (packet_ecn(packet) == ROCE_CE && roce_is(opcode, ROCE_IS_RC) &&
        (marked = qp_of(nic, packet)))
        rnic_notify(marked);
    if (opcode == ROCE_CNP || roce_is(opcode, ROCE_IS_RC | ROCE_IS_RESPONSE))
        packet_pipe_push(&nic->feedback, packet, rnic_reaction_ps(nic));
    else
        take_request(nic, packet);
}

static void take_arrival(void *owner, struct packet *packet)
{
    struct rnic *nic = owner;

    if (packet->kind == PACKET_PAUSE && nic->params.rp.heeds_pause)
        pause_gate_take(&nic->transmitter.gate, packet);
    else if (packet->kind == PACKET_PAUSE)
        packet_free(nic->sim, packet);
    else if (nic->params.np.drain_rate_bps && packet->header.opcode != ROCE_CNP)
        rnic_intake_take(nic, packet);
    else
        sort_packet(nic, packet);
}

void rnic_arrive(struct rnic *nic, struct packet *packet, uint64_t arrival_ps)
{
    packet_pipe_push(&nic->arrivals, packet, arrival_ps + TURNAROUND_PS);
}

static void ring_doorbell(void *owner)
{
    struct rnic *nic = owner;
    struct rnic_work *work = queue_pop(&nic->posts);
    const struct rnic_work *next = queue_peek(&nic->posts);

    if (next)
        sim_arm(nic->sim, &nic->doorbell, next->time_ps);
    if (work->receives) {
        work->qp->responder.receives += work->receives;
        sim_free(nic->sim, work, sizeof(*work));
    } else {
        rnic_requester_post(work->qp, work);
    }
}

static void post(struct rnic *nic, const struct nic_command *command)
{
    struct rnic_qp *qp = find_qp(nic, command->qpn);
    bool receive = command->kind == NIC_POST_RECEIVE;

    if (!qp || (receive && !command->count))
        return;

    struct rnic_work *work = sim_alloc(nic->sim, sizeof(*work));

    *work = (struct rnic_work){
        .qp = qp,
        .time_ps = max_u64(ns_to_ps(command->time_ns), nic->sim->now_ps) + TURNAROUND_PS,
        .id = command->id,
        .verb = receive ? 0 : command->send.verb,
        .bytes = receive ? 0 : command->send.bytes,
        .receives = receive ? command->count : 0,
    };
    if (!nic->posts.head)
        sim_arm(nic->sim, &nic->doorbell, work->time_ps);
    queue_push(&nic->posts, &work->link);
}

static void choose_params(struct rnic *nic)
{
    struct census census = {
        .qps = g_hash_table_size(nic->qps),
        .senders = nic->setup.is_sender ? nic->world->trial.senders : g_hash_table_size(nic->peers),
        .mtu_bytes = nic->mtu_bytes,
    };

    nic->params = world_params(nic->world, nic->setup.name, &census);
    nic->controller_ops = controller_choose(&nic->world->conf, &nic->params.rp);
}

static void open_qp(struct rnic *nic, const struct nic_command *command)
{
    struct rnic_qp *qp = sim_map_obtain(nic->sim, nic->qps, NULL, command->qpn, sizeof(*qp));

    if (qp->nic)
        return;
    qp->nic = nic;
    qp->id = command->id;
    qp->qpn = command->qpn;
    qp->conf = command->connect;
    rnic_requester_init(qp);
    rnic_responder_init(qp);
    sim_map_obtain(nic->sim, nic->peers, &qp->conf.path.dst_ip, 0, 1);
    nic->mtu_bytes = (uint32_t)max_u64(nic->mtu_bytes, qp->conf.mtu_bytes);
    choose_params(nic);
}

static void close_all(struct rnic *nic)
{
    GHashTableIter qps;
    struct rnic_qp *qp;

    g_hash_table_iter_init(&qps, nic->qps);
    while (g_hash_table_iter_next(&qps, NULL, (void **)&qp)) {
        sim_cancel(nic->sim, &qp->requester.timeout);
        sim_cancel(nic->sim, &qp->requester.rewind);
        sim_cancel(nic->sim, &qp->responder.replies.timer);
    }
    sim_cancel(nic->sim, &nic->doorbell);
    nic->posts = (struct queue){ 0 };
    rnic_transmitter_clear(nic);
    g_hash_table_remove_all(nic->notifier.limiters);
    g_hash_table_remove_all(nic->peers);
    g_hash_table_remove_all(nic->qps);
    memset(nic->recent, 0, sizeof(nic->recent));
    nic->mtu_bytes = 0;
    choose_params(nic);
}

void rnic_command(struct rnic *nic, const struct nic_command *command)
{
    if (command->kind == NIC_CONNECT)
        open_qp(nic, command);
    else if (command->kind == NIC_CLOSE_ALL)
        close_all(nic);
    else
        post(nic, command);
}

struct rnic *rnic_open(struct world *world, const struct rnic_setup *setup)
{
    struct rnic *nic = sim_alloc(&world->sim, sizeof(*nic));

    *nic = (struct rnic){
        .world = world,
        .sim = &world->sim,
        .setup = *setup,
        .qps = sim_map_new(&world->sim),
        .peers = sim_map_new(&world->sim),
        .noise = world_random(world, CHANCE_REACTION, setup->index),
    };
    packet_pipe_init(&nic->arrivals, nic->sim, (struct packet_sink){ take_arrival, nic });
    packet_pipe_init(&nic->feedback, nic->sim, (struct packet_sink){ take_feedback, nic });
    sim_timer_init(nic->sim, &nic->doorbell, ring_doorbell, nic);
    rnic_intake_init(nic, (struct packet_sink){ sort_packet, nic });
    rnic_notifier_init(nic);
    rnic_transmitter_init(nic);
    choose_params(nic);
    return nic;
}
