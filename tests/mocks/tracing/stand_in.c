/*
 * A libibverbs whose provider does nothing: a signalled request completes at once. As in rdma-core,
 * posting and polling go through pointers in its objects, and its symbols have versions.
 */
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdatomic.h>
#include <stdlib.h>

#undef ibv_reg_mr
#define CQ_ENTRIES 64U
#define REFUSED_BYTES 13 /* a request of this length finds the send queue full */

struct queue {
    struct ibv_cq_ex cq;
    uint32_t head, tail;
    struct ibv_wc entries[CQ_ENTRIES];
};

static void complete(struct ibv_qp *qp, uint64_t id, unsigned flags)
{
    struct queue *queue = (struct queue *)qp->send_cq;

    if (flags & IBV_SEND_SIGNALED)
        queue->entries[queue->head++ % CQ_ENTRIES] =
            (struct ibv_wc){ .wr_id = id, .opcode = IBV_WC_RDMA_WRITE, .qp_num = qp->qp_num };
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    for (; request; request = request->next) {
        if (request->sg_list->length == REFUSED_BYTES) {
            *refused = request;
            return ENOMEM;
        }
        complete(qp, request->wr_id, request->send_flags);
    }
    return 0;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
    struct queue *queue = (struct queue *)cq;
    int count = 0;

    while (count < room && queue->tail != queue->head)
        completions[count++] = queue->entries[queue->tail++ % CQ_ENTRIES];
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    (void)cq;
    (void)solicited_only;
    return 0;
}

static int next_poll(struct ibv_cq_ex *cq)
{
    struct queue *queue = (struct queue *)cq;

    if (queue->tail == queue->head)
        return ENOENT;
    cq->wr_id = queue->entries[queue->tail++ % CQ_ENTRIES].wr_id;
    return 0;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    (void)attr;
    return next_poll(cq);
}

static void end_poll(struct ibv_cq_ex *cq)
{
    (void)cq;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *cq)
{
    (void)cq;
    return IBV_WC_RDMA_WRITE;
}

static uint32_t read_qp_num(struct ibv_cq_ex *cq)
{
    const struct queue *queue = (struct queue *)cq;

    return queue->entries[(queue->tail - 1) % CQ_ENTRIES].qp_num;
}

/* As mlx5, it can read only the fields that were asked for. */
static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    struct queue *queue = calloc(1, sizeof(*queue));

    queue->cq =
        (struct ibv_cq_ex){ .context = context,
                            .start_poll = start_poll,
                            .next_poll = next_poll,
                            .end_poll = end_poll,
                            .read_opcode = read_opcode,
                            .read_qp_num =
                                attr->wc_flags & IBV_WC_EX_WITH_QP_NUM ? read_qp_num : NULL };
    return &queue->cq;
}

static void wr_start(struct ibv_qp_ex *qp)
{
    (void)qp;
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    (void)rkey;
    (void)address;
    complete(&qp->qp_base, qp->wr_id, qp->wr_flags);
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
    (void)qp;
    (void)lkey;
    (void)address;
    (void)length;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    (void)qp;
    return 0;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    static _Atomic uint32_t count;
    struct ibv_qp_ex *qp = malloc(sizeof(*qp));

    *qp = (struct ibv_qp_ex){ .qp_base = { .context = context,
                                           .send_cq = attr->send_cq,
                                           .qp_num = 0x100 + count++,
                                           .qp_type = attr->qp_type },
                              .wr_start = wr_start,
                              .wr_rdma_write = wr_rdma_write,
                              .wr_set_sge = wr_set_sge,
                              .wr_complete = wr_complete };
    return &qp->qp_base;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    static struct ibv_device device = { .name = "stand_in0" }, *list[] = { &device, NULL };

    if (num_devices)
        *num_devices = 1;
    return list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct verbs_context *whole = malloc(sizeof(*whole));

    *whole = (struct verbs_context){
        .create_cq_ex = create_cq_ex,
        .create_qp_ex = create_qp_ex,
        .sz = sizeof(*whole),
        .context = { .device = device,
                     .ops = { .post_send = post_send,
                              .poll_cq = poll_cq,
                              .req_notify_cq = req_notify_cq },
                     .abi_compat = __VERBS_ABI_IS_EXTENDED }
    }; /* NOLINT(performance-no-int-to-ptr) */
    return &whole->context;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = calloc(1, sizeof(*pd));

    pd->context = context;
    return pd;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    struct ibv_mr *mr = malloc(sizeof(*mr));

    (void)access;
    *mr = (struct ibv_mr){
        .pd = pd, .addr = addr, .length = length, .lkey = 0x5ec2e701, .rkey = 0x5ec2e702
    };
    return mr;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    (void)cqe;
    (void)cq_context;
    (void)channel;
    (void)comp_vector;
    return ibv_cq_ex_to_cq(create_cq_ex(context, &(struct ibv_cq_init_attr_ex){ 0 }));
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    return create_qp_ex(pd->context,
                        &(struct ibv_qp_init_attr_ex){ .send_cq = qp_init_attr->send_cq,
                                                       .qp_type = qp_init_attr->qp_type });
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    return (struct ibv_qp_ex *)qp;
}

/* As mlx5 does, it puts its own wr_complete back. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    (void)attr;
    (void)attr_mask;
    ((struct ibv_qp_ex *)qp)->wr_complete = wr_complete;
    return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    (void)context;
    (void)port_num;
    (void)index;
    *gid = (union ibv_gid){ .raw = { [10] = 0xff, 0xff, 198, 18, 0, 99 } };
    return 0;
}

int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t obj_type)
{
    (void)obj;
    (void)obj_type;
    return 0;
}
