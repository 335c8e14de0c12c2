/* ibv_start_poll() and ibv_next_poll(). */
#include "logger/preload/objects.h"
#include "logger/preload/thread.h"
#include "logger/preload/verbs.h"

#define READ_FIELDS (IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_BYTE_LEN)

struct extended_cq {
    struct object object;
    uint8_t device;
    int (*start_poll)(struct ibv_cq_ex *, struct ibv_poll_cq_attr *);
    int (*next_poll)(struct ibv_cq_ex *);
};

static struct object_table cqs;

/* Of a failed completion, only the id, the status and the QP may be read. */
static inline void take_completion(const struct extended_cq *own, struct ibv_cq_ex *cq)
{
    uint64_t now = ticks();
    uint8_t opcode = cq->status ? 0 : (uint8_t)cq->read_opcode(cq);
    struct record done = {
        .time_ns = now,
        .aux = thread_end_wait(now),
        .flow = cq->read_qp_num ? cq->read_qp_num(cq) : FLOW_NONE,
        .psn = opcode & IBV_WC_RECV && cq->read_byte_len ? cq->read_byte_len(cq) : 0,
        .wire_bytes = id_hash(cq->wr_id),
        .kind = CALL_COMPLETION,
        .opcode = opcode,
        .syndrome = (uint8_t)cq->status,
        .port = own->device,
    };

    thread_put(thread_record(), done);
    thread_publish();
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    const struct extended_cq *own = object_find(&cqs, cq);
    int status = own->start_poll(cq, attr);

    if (status)
        thread_found_nothing(cq);
    else
        take_completion(own, cq);
    return status;
}

static int next_poll(struct ibv_cq_ex *cq)
{
    const struct extended_cq *own = object_find(&cqs, cq);
    int status = own->next_poll(cq);

    if (!status)
        take_completion(own, cq);
    return status;
}

/* A program built against an older header has a shorter struct, as its mask shows. */
struct ibv_cq_init_attr_ex extended_cq_attributes(const struct ibv_cq_init_attr_ex *wanted)
{
    struct ibv_cq_init_attr_ex ours = { 0 };

    memcpy(&ours, wanted,
           wanted->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD
               ? sizeof(ours)
               : offsetof(struct ibv_cq_init_attr_ex, parent_domain));
    ours.wc_flags |= READ_FIELDS;
    return ours;
}

struct ibv_cq_ex *extended_adopt_cq(struct ibv_cq_ex *cq, uint8_t device)
{
    struct extended_cq *own = cq ? object_provide(&cqs, cq, sizeof(*own)) : NULL;

    if (own && cq->start_poll && cq->start_poll != start_poll) {
        own->device = device;
        own->start_poll = cq->start_poll;
        own->next_poll = cq->next_poll;
        cq->start_poll = start_poll;
        cq->next_poll = next_poll;
    }
    return cq;
}
