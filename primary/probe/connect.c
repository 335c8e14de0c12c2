/* A probe's RC QPs: one for each source port. */
#include <errno.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/machine/verbs_device.h"
#include "primary/probe/nic.h"

#define CQ_ENTRIES 2048
#define HOP_LIMIT 64
#define ACK_TIMEOUT 14 /* 67 ms */
#define RETRIES 7
#define RESOLVE_ATTEMPTS 2 /* the kernel waits a second for ARP */

static int cannot(const char *what, struct error *err)
{
    int problem = errno;

    return error_set(err, -EIO, "cannot %s: %s%s", what, strerror(problem),
                     problem == ENOMEM ? "; raise `ulimit -l` there" : "");
}

/* On the NIC's own NUMA node, or the NICs of the other socket would seem slow. */
static int provide_buffer(struct nic *nic, struct error *err)
{
    void *buffer =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int64_t node = sysfs_number("class/infiniband/%s/device/numa_node", nic->device.rdma.text);

    if (buffer == MAP_FAILED)
        return cannot("make a buffer", err);
    if (node >= 0 && node < 63)
        syscall(SYS_mbind, buffer, BUFFER_BYTES, MPOL_PREFERRED, &(unsigned long){ 1UL << node },
                64, 0);
    nic->mr =
        ibv_reg_mr(nic->pd, buffer, BUFFER_BYTES,
                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_RELAXED_ORDERING);
    return nic->mr ? 0 : cannot("register a buffer", err);
}

/* What it opens lasts as long as the process. */
static int open_device(struct nic *nic, struct error *err)
{
    if (!(nic->context = verbs_device_open(nic->device.rdma.text, err)))
        return -ENODEV;
    if (!(nic->pd = ibv_alloc_pd(nic->context)))
        return cannot("make a protection domain", err);
    if (!(nic->cq = ibv_create_cq(nic->context, CQ_ENTRIES, NULL, NULL, 0)))
        return cannot("make a CQ", err);
    return provide_buffer(nic, err);
}

int nic_open(struct nic *nic, const struct probe_line *order, struct probe_line *ends,
             struct error *err)
{
    struct connection *side = &nic->sides[order->open.side];
    struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
                                .port_num = (uint8_t)nic->device.port,
                                .qp_access_flags =
                                    order->open.side == PROBE_IN ? IBV_ACCESS_REMOTE_WRITE : 0 };

    if (!nic->mr && open_device(nic, err))
        return -EIO;
    *ends = (struct probe_line){ .verb = PROBE_ENDS,
                                 .ends = { order->nic, order->open.side, order->open.count,
                                           nic->mr->rkey, (uintptr_t)nic->mr->addr } };
    for (side->count = 0; side->count < order->open.count;) {
        struct ibv_qp_init_attr wanted = {
            .send_cq = nic->cq,
            .recv_cq = nic->cq,
            .cap = { .max_send_wr = 2 * SEND_DEPTH,
                     .max_recv_wr = 1,
                     .max_send_sge = 1,
                     .max_recv_sge = 1 },
            .qp_type = IBV_QPT_RC,
            .sq_sig_all = 1,
        };
        struct ibv_qp *qp = ibv_create_qp(nic->pd, &wanted);

        if (!qp)
            return cannot("make a QP", err);
        ends->ends.qpns[side->count] = qp->qp_num;
        side->flows[side->count++] = (struct flow){ .qp = qp, .resends = PROBE_UNCOUNTED };
        if ((errno = ibv_modify_qp(
                 qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)))
            return cannot("initialize a QP", err);
    }
    return 0;
}

/* The driver's source port is 0xc000 and the flow label's low 14 bits, while its others are 0. */
static int ready_to_receive(const struct nic *nic, const struct probe_line *order, size_t index)
{
    const struct connection *side = &nic->sides[order->connect.side];
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)__builtin_ctz(side->mtu_bytes / 128),
        .dest_qp_num = (uint32_t)order->connect.flows[index].qpn,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = 1,
        .ah_attr = { .is_global = 1,
                     .port_num = (uint8_t)nic->device.port,
                     .sl = (uint8_t)order->connect.priority,
                     .grh = { .sgid_index = (uint8_t)nic->gid.index,
                              .flow_label = side->flows[index].port & 0x3fffU,
                              .hop_limit = HOP_LIMIT,
                              .traffic_class = side->tos } },
    };
    int status, attempts = 0;

    memcpy(attr.ah_attr.grh.dgid.raw, side->peer.bytes, sizeof(side->peer.bytes));
    do
        status =
            ibv_modify_qp(side->flows[index].qp, &attr,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    while (status == ETIMEDOUT && ++attempts < RESOLVE_ATTEMPTS);
    return status;
}

/* With no route or no neighbour, the flows are as dead as if the fabric dropped them. */
int nic_connect(struct nic *nic, const struct probe_line *order, struct error *err)
{
    struct connection *side = &nic->sides[order->connect.side];
    struct ibv_qp_attr send = {
        .qp_state = IBV_QPS_RTS, .timeout = ACK_TIMEOUT, .retry_cnt = RETRIES, .max_rd_atomic = 1
    };
    bool reached = true;

    if (order->connect.count != side->count || order->connect.mtu_bytes < 256 ||
        order->connect.mtu_bytes > 4096 || !order->text || roce_ip_parse(order->text, &side->peer))
        return error_set(err, -EPROTO, "it got a malformed order");
    side->rkey = (uint32_t)order->connect.rkey;
    side->address = order->connect.address;
    side->mtu_bytes = (uint32_t)order->connect.mtu_bytes;
    side->tos = (uint8_t)order->connect.tos;
    for (size_t i = 0; i < side->count; i++) {
        side->flows[i].port = (uint16_t)order->connect.flows[i].port;
        errno = reached ? ready_to_receive(nic, order, i) : ETIMEDOUT;
        reached =
            errno != ETIMEDOUT && errno != ENETUNREACH && errno != EHOSTUNREACH && errno != ENODATA;
        if (!reached)
            flow_close(&side->flows[i]);
        else if (errno || (errno = ibv_modify_qp(side->flows[i].qp, &send,
                                                 IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
                                                     IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                                     IBV_QP_MAX_QP_RD_ATOMIC)))
            return cannot("connect a QP", err);
    }
    return 0;
}

void flow_close(struct flow *flow)
{
    if (flow->qp)
        ibv_destroy_qp(flow->qp);
    flow->qp = NULL;
}

void nic_close_flows(struct nic *nic)
{
    for (struct connection *side = nic->sides; side < nic->sides + PROBE_SIDES; side++)
        while (side->count)
            flow_close(&side->flows[--side->count]);
}
