/*
 * Stands in for libibverbs under anytest-probe, on a host that is a tree in $ANYTEST_SYSFS. Writes
 * complete at once. As the kernel does, it refuses a QP's change that lacks a required attribute.
 *
 * A host is known by its address's last byte, whose tens are its leaf. With $MOCK_LOSSY_HOST every
 * path of that host loses 2%; with $MOCK_LOSSY_LEAF, those that leave or enter that leaf from every
 * fourth source port. The host $MOCK_DYING_HOST ends at its first write.
 */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#undef ibv_reg_mr
#define PORT "%s/class/infiniband/mlx5_0/ports/1/"
#define LOSS 0.02
#define RING 4096

struct mock_qp {
    struct ibv_qp qp;
    int host, peer, port, mtu;
};

static struct ibv_device device = { .name = "mlx5_0" };
static uint64_t completions[RING];
static unsigned posted, polled, qp_count;
static double resends;

static bool is(const char *variable, int number)
{
    const char *value = getenv(variable);

    return value && strtol(value, NULL, 10) == number;
}

static FILE *open_in_port(const char *name, const char *mode)
{
    char path[4096];

    snprintf(path, sizeof(path), PORT "%s", getenv("ANYTEST_SYSFS"), name);
    return fopen(path, mode);
}

/* -1 unless that GID is an IPv4 address of RoCE v2. */
static int host_of_gid(unsigned index)
{
    char name[64], text[64] = "", type[16] = "";

    for (int part = 0; part < 2; part++) {
        snprintf(name, sizeof(name), part ? "gid_attrs/types/%u" : "gids/%u", index);

        FILE *file = open_in_port(name, "re");

        if (!file)
            return -1;
        (void)!fgets(part ? type : text, part ? sizeof(type) : sizeof(text), file);
        fclose(file);
    }
    return strstr(type, "v2") && strstr(text, ":ffff:") ? (int)strtol(text + 37, NULL, 16) : -1;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    const struct mock_qp *own = (struct mock_qp *)qp;
    bool crosses = own->host / 10 != own->peer / 10 && own->port % 4 == 0;

    *refused = request;
    if (qp->state != IBV_QPS_RTS || request->wr.rdma.rkey != 0x1234 || posted - polled == RING)
        return EINVAL;
    if (is("MOCK_DYING_HOST", own->host))
        _exit(9);
    completions[posted++ % RING] = request->wr_id;
    if (is("MOCK_LOSSY_HOST", own->host) || is("MOCK_LOSSY_HOST", own->peer) ||
        (crosses &&
         (is("MOCK_LOSSY_LEAF", own->host / 10) || is("MOCK_LOSSY_LEAF", own->peer / 10))))
        resends += LOSS * request->sg_list->length / own->mtu;
    return 0;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *done)
{
    int count = 0;

    (void)cq;
    while (count < most && polled != posted)
        done[count++] = (struct ibv_wc){ .wr_id = completions[polled++ % RING] };
    return count;
}

static struct ibv_context context = { .device = &device,
                                      .ops = { .poll_cq = poll_cq, .post_send = post_send } };

struct ibv_device **ibv_get_device_list(int *count)
{
    static struct ibv_device *list[] = { &device, NULL };

    if (count)
        *count = 1;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    (void)list;
}

struct ibv_context *ibv_open_device(struct ibv_device *wanted)
{
    return wanted == &device ? &context : NULL;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *of)
{
    static struct ibv_pd pd;

    pd.context = of;
    return &pd;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *of, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    static struct ibv_cq cq;

    (void)comp_vector;
    cq = (struct ibv_cq){ .context = of, .channel = channel, .cq_context = cq_context, .cqe = cqe };
    return &cq;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    static struct ibv_mr mr;

    (void)iova;
    mr = (struct ibv_mr){ .pd = pd, .addr = addr, .length = length, .rkey = 0x1234 };
    return access & IBV_ACCESS_LOCAL_WRITE ? &mr : NULL;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct mock_qp *own = calloc(1, sizeof(*own));

    if (own)
        own->qp = (struct ibv_qp){ .context = pd->context,
                                   .qp_num = ++qp_count,
                                   .qp_type = qp_init_attr->qp_type };
    return (struct ibv_qp *)own;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    static const int required[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };
    struct mock_qp *own = (struct mock_qp *)qp;

    if (attr->qp_state != qp->state + 1 || attr_mask != (required[attr->qp_state] | IBV_QP_STATE))
        return EINVAL;
    if (attr->qp_state == IBV_QPS_RTR) {
        own->host = host_of_gid(attr->ah_attr.grh.sgid_index);
        own->peer = attr->ah_attr.grh.dgid.raw[15];
        own->port = ibv_flow_label_to_udp_sport(attr->ah_attr.grh.flow_label);
        own->mtu = 128 << attr->path_mtu;
    }
    qp->state = attr->qp_state;
    return own->host < 0 ? EINVAL : 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    FILE *counter = open_in_port("hw_counters/packet_seq_err", "we");

    if (counter) {
        fprintf(counter, "%.0f\n", resends);
        fclose(counter);
    }
    free(qp);
    return 0;
}
