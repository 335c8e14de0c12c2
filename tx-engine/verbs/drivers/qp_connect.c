#include <errno.h>

#include "tx-engine/verbs/drivers/adapter.h"

#define RNR_RETRY_FOREVER 7
#define RESOLVE_ATTEMPTS 5 /* the kernel waits a second for ARP; the peer may connect later */

static struct ibv_ah_attr address_vector(const struct plan *plan, const struct adapter *adapter,
                                         uint32_t end)
{
    struct roce_path path = plan_path(plan, end_flow(end), end_side(end));
    struct ibv_ah_attr vector = {
        .is_global = 1,
        .port_num = (uint8_t)adapter->conf->port,
        .sl = (uint8_t)(path.vlan_tci >> 13),
        .grh.sgid_index = adapter->gid_index,
        .grh.flow_label = plan->flows[end_flow(end)].flow_label,
        .grh.hop_limit = path.hop_limit,
        .grh.traffic_class = path.tos,
    };

    memcpy(vector.grh.dgid.raw, path.dst_ip.bytes, sizeof(path.dst_ip.bytes));
    return vector;
}

static int ready_to_receive(struct stage *stage, const struct adapter *adapter, struct ibv_qp *qp,
                            uint32_t end, struct error *err)
{
    const struct plan *plan = &stage->control->plan;
    const struct plan_end *peer = end_peer(plan, end);
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)__builtin_ctz(plan->mtu_bytes / 128),
        .dest_qp_num = peer->binding.qpn,
        .rq_psn = end_receive_psn(plan, end),
        .max_dest_rd_atomic = (uint8_t)min_u64((uint32_t)adapter->limits.max_qp_rd_atom, UINT8_MAX),
        .min_rnr_timer = (uint8_t)end_group(plan, end)->conf.rnr_timer,
        .ah_attr = address_vector(plan, adapter, end),
    };
    char text[ROCE_IP_TEXT_MAX];
    int attempts = 0;
    int status;

    do {
        status =
            ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    } while (status == ETIMEDOUT && ++attempts < RESOLVE_ATTEMPTS && driver_keep_working(stage));
    if (status == 0)
        return 0;
    return error_set(err, -status,
                     "cannot connect to %s: %s; check that it has a route there, and that the "
                     "cabling and the VLAN let ARP or neighbour discovery pass",
                     roce_ip_format(&peer->ip, text), strerror(status));
}

static int ready_to_send(const struct plan *plan, const struct adapter *adapter, struct ibv_qp *qp,
                         uint32_t end, struct error *err)
{
    const struct flow_conf *conf = &end_group(plan, end)->conf;
    uint32_t most_reads = (uint32_t)adapter->limits.max_qp_init_rd_atom;
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = end_send_psn(plan, end),
        .timeout = (uint8_t)conf->ack_timeout,
        .retry_cnt = (uint8_t)conf->retries,
        .rnr_retry = RNR_RETRY_FOREVER,
        .max_rd_atomic = (uint8_t)min_u64(min_u64(conf->depth, most_reads), UINT8_MAX),
    };
    int status = ibv_modify_qp(qp, &attr,
                               IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                   IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);

    return status ? error_set(err, -EIO, "cannot move a QP to RTS: %s", strerror(status)) : 0;
}

int adapter_connect_qp(const struct adapter *adapter, struct stage *stage, struct ibv_qp *qp,
                       uint32_t end, struct error *err)
{
    int status = ready_to_receive(stage, adapter, qp, end, err);

    return status ? status : ready_to_send(&stage->control->plan, adapter, qp, end, err);
}
