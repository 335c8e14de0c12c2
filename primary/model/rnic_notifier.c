/* The notification point: which CE marks become CNPs. */
#include "primary/model/rnic_state.h"

#define BUCKET_CNPS 16
#define VLAN_ID_MASK 0x0fffU
#define VLAN_PRIORITY_SHIFT 13

void rnic_notifier_init(struct rnic *nic)
{
    nic->notifier.limiters = sim_map_new(nic->sim);
    packet_pipe_init(&nic->notifier.cnps, nic->sim, (struct packet_sink){ rnic_send_control, nic });
}

static uint64_t *find_limiter(struct rnic_qp *qp)
{
    struct rnic *nic = qp->nic;
    int scope = nic->params.np.limiter_scope;
    const struct roce_ip *ip = scope == NP_SCOPE_SOURCE_IP ? &qp->conf.path.dst_ip : NULL;
    uint32_t number = 0;

    if (scope == NP_SCOPE_QP)
        number = qp->qpn;
    else if (scope == NP_SCOPE_SOURCE_QPN)
        number = qp->conf.peer_qpn;
    return sim_map_obtain(nic->sim, nic->notifier.limiters, ip, number, sizeof(uint64_t));
}

static bool pass_limiter(struct rnic_qp *qp)
{
    uint64_t now_ps = qp->nic->sim->now_ps;

    if (!qp->cnp_quiet_ps)
        qp->cnp_quiet_ps = find_limiter(qp);
    if (now_ps < *qp->cnp_quiet_ps)
        return false;
    *qp->cnp_quiet_ps = time_add(now_ps, ns_to_ps(qp->nic->params.np.cnp_interval_ns));
    return true;
}

static bool take_token(struct rnic *nic)
{
    uint64_t capacity = nic->params.np.cnp_capacity;
    uint64_t token_ps = capacity ? NS_PER_S * PS_PER_NS / capacity : 0;
    uint64_t full_ps = max_u64(nic->notifier.bucket_full_ps, nic->sim->now_ps) + token_ps;

    if (full_ps > nic->sim->now_ps + BUCKET_CNPS * token_ps)
        return false;
    nic->notifier.bucket_full_ps = full_ps;
    return true;
}

void rnic_notify(struct rnic_qp *qp)
{
    struct rnic *nic = qp->nic;
    struct packet *cnp;

    if (!nic->world->conf.congestion_control || !pass_limiter(qp) || !take_token(nic))
        return;
    cnp = packet_from_header(nic->sim, &qp->conf.path,
                             &(struct roce_header){ .opcode = ROCE_CNP,
                                                    .dest_qp = qp->conf.peer_qpn,
                                                    .payload_bytes = ROCE_CNP_PAYLOAD_BYTES });
    cnp->path.tos = roce_tos(PACKET_CNP_DSCP, ROCE_ECT0);
    cnp->path.vlan_tci =
        (uint16_t)(PACKET_CNP_CLASS << VLAN_PRIORITY_SHIFT | (cnp->path.vlan_tci & VLAN_ID_MASK));
    packet_pipe_push(&nic->notifier.cnps, cnp, rnic_reaction_ps(nic));
}
