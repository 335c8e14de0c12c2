/* ibv_wr_*(). */
#include <stdlib.h>

#include "logger/preload/objects.h"
#include "logger/preload/symbols.h"
#include "logger/preload/thread.h"
#include "logger/preload/verbs.h"

/* From ibv_wr_start() to ibv_wr_complete(), the QP's own lock guards the batch. */
struct extended_qp {
    struct object object;
    bool live;
    bool sizing; /* the latest request has yet to be given its data */
    uint8_t device;
    uint32_t count, room;
    uint64_t began;
    struct record *batch;
    struct ibv_qp_ex real; /* only its pointers */
};

static struct object_table qps;

static inline struct extended_qp *own_qp(const struct ibv_qp_ex *qp)
{
    return object_find(&qps, qp);
}

static void wr_start(struct ibv_qp_ex *qp)
{
    struct extended_qp *own = own_qp(qp);
    uint64_t began = ticks();

    own->real.wr_start(qp);
    own->began = began;
    own->count = 0;
    own->sizing = false;
}

static bool grow_batch(struct extended_qp *own)
{
    struct record *larger = reallocarray(own->batch, 2 * (size_t)own->room + 4, sizeof(*larger));

    if (larger) {
        own->batch = larger;
        own->room = 2 * own->room + 4;
    }
    return larger;
}

/* Returns the real pointers. */
static inline const struct ibv_qp_ex *add(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode)
{
    struct extended_qp *own = own_qp(qp);
    unsigned flags =
        (own->count ? 0 : CALL_FIRST) | (qp->wr_flags & IBV_SEND_SIGNALED ? CALL_SIGNALLED : 0);

    own->sizing = own->count < own->room || grow_batch(own);
    if (own->sizing)
        own->batch[own->count++] = (struct record){ .flow = qp->qp_base.qp_num,
                                                    .wire_bytes = id_hash(qp->wr_id),
                                                    .kind = CALL_POST,
                                                    .opcode = (uint8_t)opcode,
                                                    .flags = (uint8_t)flags,
                                                    .port = own->device };
    return &own->real;
}

static inline const struct ibv_qp_ex *size(struct ibv_qp_ex *qp, size_t bytes, uint8_t flags)
{
    struct extended_qp *own = own_qp(qp);

    if (own->sizing) {
        own->batch[own->count - 1].psn = (uint32_t)bytes;
        own->batch[own->count - 1].flags |= flags;
    }
    own->sizing = false;
    return &own->real;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    const struct extended_qp *own = own_qp(qp);
    uint64_t began = own->began;

    for (uint32_t i = 0; i < own->count; i++)
        thread_put(thread_record(), own->batch[i]);

    int status = own->real.wr_complete(qp);

    thread_time_posts(began, 0, status);
    return status;
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    add(qp, IBV_WR_RDMA_WRITE)->wr_rdma_write(qp, rkey, address);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, __be32 data)
{
    add(qp, IBV_WR_RDMA_WRITE_WITH_IMM)->wr_rdma_write_imm(qp, rkey, address, data);
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    add(qp, IBV_WR_RDMA_READ)->wr_rdma_read(qp, rkey, address);
}

static void wr_send(struct ibv_qp_ex *qp)
{
    add(qp, IBV_WR_SEND)->wr_send(qp);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 data)
{
    add(qp, IBV_WR_SEND_WITH_IMM)->wr_send_imm(qp, data);
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
    add(qp, IBV_WR_SEND_WITH_INV)->wr_send_inv(qp, rkey);
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
                              uint64_t compare, uint64_t swap)
{
    add(qp, IBV_WR_ATOMIC_CMP_AND_SWP)->wr_atomic_cmp_swp(qp, rkey, address, compare, swap);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
                                uint64_t amount)
{
    add(qp, IBV_WR_ATOMIC_FETCH_AND_ADD)->wr_atomic_fetch_add(qp, rkey, address, amount);
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
    size(qp, length, 0)->wr_set_sge(qp, lkey, address, length);
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
    size_t bytes = 0;

    for (size_t i = 0; i < count; i++)
        bytes += list[i].length;
    size(qp, bytes, 0)->wr_set_sge_list(qp, count, list);
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *data, size_t length)
{
    size(qp, length, CALL_INLINE)->wr_set_inline_data(qp, data, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count,
                                    const struct ibv_data_buf *list)
{
    size_t bytes = 0;

    for (size_t i = 0; i < count; i++)
        bytes += list[i].length;
    size(qp, bytes, CALL_INLINE)->wr_set_inline_data_list(qp, count, list);
}

/* A provider leaves NULL what the QP was not made for. */
#define REPLACE(member)                                                                            \
    do {                                                                                           \
        if (qp->member && qp->member != (member)) {                                                \
            own->real.member = qp->member;                                                         \
            qp->member = (member);                                                                 \
        }                                                                                          \
    } while (0)

static void adopt_qp(struct extended_qp *own, struct ibv_qp_ex *qp)
{
    REPLACE(wr_start);
    REPLACE(wr_complete);
    REPLACE(wr_rdma_write);
    REPLACE(wr_rdma_write_imm);
    REPLACE(wr_rdma_read);
    REPLACE(wr_send);
    REPLACE(wr_send_imm);
    REPLACE(wr_send_inv);
    REPLACE(wr_atomic_cmp_swp);
    REPLACE(wr_atomic_fetch_add);
    REPLACE(wr_set_sge);
    REPLACE(wr_set_sge_list);
    REPLACE(wr_set_inline_data);
    REPLACE(wr_set_inline_data_list);
}

EXPORTED struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    struct ibv_qp_ex *extended = REAL(ibv_qp_to_qp_ex)(qp);
    struct extended_qp *own = extended ? object_provide(&qps, extended, sizeof(*own)) : NULL;

    /* Some programs ask before every post. */
    if (own && extended->wr_start != wr_start) {
        verbs_adopt_context(qp->context);
        own->device = verbs_device(qp->context);
        own->live = true;
        adopt_qp(own, extended);
    }
    return extended;
}

void extended_readopt_qp(struct ibv_qp *qp)
{
    struct extended_qp *own = object_find(&qps, qp);

    if (own && own->live)
        adopt_qp(own, (struct ibv_qp_ex *)qp);
}

/* The next QP at this address may not be an extended one. */
EXPORTED int ibv_destroy_qp(struct ibv_qp *qp)
{
    struct extended_qp *own = object_find(&qps, qp);

    if (own)
        own->live = false;
    return REAL(ibv_destroy_qp)(qp);
}
