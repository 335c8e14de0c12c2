/* Contexts, and the classic post and poll. */
#include "logger/preload/verbs.h"

#include <fcntl.h>

#include "logger/preload/objects.h"
#include "logger/preload/symbols.h"
#include "logger/preload/thread.h"

struct context {
    struct object object;
    int (*post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);
    int (*poll_cq)(struct ibv_cq *, int, struct ibv_wc *);
    int (*req_notify_cq)(struct ibv_cq *, int);
    struct ibv_cq_ex *(*create_cq_ex)(struct ibv_context *, struct ibv_cq_init_attr_ex *);
    uint8_t device;
};

struct numbered_device {
    struct object object;
    uint8_t number; /* from 1 */
};

struct event_channel {
    struct object object;
    bool asked, blocks;
};

static struct object_table contexts, devices, channels;

uint8_t verbs_device(const struct ibv_context *context)
{
    const struct context *own = object_find(&contexts, context);

    return own ? own->device : 0;
}

static inline uint32_t bytes_of(const struct ibv_send_wr *request)
{
    uint32_t bytes = 0;

    for (int i = 0; i < request->num_sge; i++)
        bytes += request->sg_list[i].length;
    return bytes;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **refused)
{
    const struct context *own = object_find(&contexts, qp->context);
    unsigned flags = CALL_FIRST;

    /* Once they are posted, another thread may see them complete, and free them or the QP. */
    for (const struct ibv_send_wr *request = first; request; request = request->next, flags = 0) {
        flags |= (request->send_flags & IBV_SEND_SIGNALED ? CALL_SIGNALLED : 0) |
                 (request->send_flags & IBV_SEND_INLINE ? CALL_INLINE : 0);
        thread_put(thread_record(), (struct record){ .flow = qp->qp_num,
                                                     .psn = bytes_of(request),
                                                     .wire_bytes = id_hash(request->wr_id),
                                                     .kind = CALL_POST,
                                                     .opcode = (uint8_t)request->opcode,
                                                     .flags = (uint8_t)flags,
                                                     .port = own->device });
    }

    uint64_t began = ticks();
    int status = own->post_send(qp, first, refused);
    uint64_t taken = 0;

    for (; status && refused && first && first != *refused; first = first->next)
        taken++;
    thread_time_posts(began, first ? taken : 0, status);
    return status;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
    const struct context *own = object_find(&contexts, cq->context);
    int count = own->poll_cq(cq, room, completions);

    if (count <= 0) {
        thread_found_nothing(cq);
        return count;
    }

    uint64_t now = ticks(), waited = thread_end_wait(now);

    for (const struct ibv_wc *done = completions; done < completions + count; done++) {
        /* A failed completion has no valid opcode or length. */
        uint8_t opcode = done->status ? 0 : (uint8_t)done->opcode;

        thread_put(thread_record(),
                   (struct record){ .time_ns = now,
                                    .aux = done == completions ? waited : 0,
                                    .flow = done->qp_num,
                                    .psn = opcode & IBV_WC_RECV ? done->byte_len : 0,
                                    .wire_bytes = id_hash(done->wr_id),
                                    .kind = CALL_COMPLETION,
                                    .opcode = opcode,
                                    .syndrome = (uint8_t)done->status,
                                    .port = own->device });
    }
    thread_publish();
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    const struct context *own = object_find(&contexts, cq->context);

    this_thread.armed = true;
    return own->req_notify_cq(cq, solicited_only);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context,
                                      struct ibv_cq_init_attr_ex *wanted)
{
    const struct context *own = object_find(&contexts, context);
    struct ibv_cq_init_attr_ex ours = extended_cq_attributes(wanted);

    return extended_adopt_cq(
        own->create_cq_ex(context, &ours) ?: own->create_cq_ex(context, wanted), own->device);
}

static uint8_t number_device(const struct ibv_device *device)
{
    static _Atomic uint8_t count;
    struct numbered_device *own = object_provide(&devices, device, sizeof(*own));

    if (own && !own->number)
        own->number = ++count;
    return own ? own->number : 0;
}

void verbs_adopt_context(struct ibv_context *context)
{
    struct context *own = context ? object_provide(&contexts, context, sizeof(*own)) : NULL;

    if (!own)
        return;

    /* Each is read once, so that two threads here cannot take our function for the real one. */
    struct verbs_context *extension = verbs_get_ctx_op(context, create_cq_ex);
    __auto_type real_post = context->ops.post_send;
    __auto_type real_poll = context->ops.poll_cq;
    __auto_type real_notify = context->ops.req_notify_cq;
    __auto_type real_create = extension ? extension->create_cq_ex : create_cq_ex;

    if (real_post == post_send || real_poll == poll_cq || real_notify == req_notify_cq)
        return;
    own->device = number_device(context->device);
    own->post_send = real_post;
    own->poll_cq = real_poll;
    own->req_notify_cq = real_notify;
    if (real_create != create_cq_ex)
        own->create_cq_ex = real_create;
    atomic_thread_fence(memory_order_release);
    context->ops.post_send = post_send;
    context->ops.poll_cq = poll_cq;
    context->ops.req_notify_cq = req_notify_cq;
    if (extension)
        extension->create_cq_ex = create_cq_ex;
}

EXPORTED struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);

    verbs_adopt_context(context);
    return context;
}

/* A program whose channel does not block has slept elsewhere, such as in epoll_wait(). */
EXPORTED int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq,
                              void **cq_context)
{
    struct event_channel *own = object_provide(&channels, channel, sizeof(*own));

    if (own && !own->asked) {
        own->blocks = !(fcntl(channel->fd, F_GETFL) & O_NONBLOCK);
        own->asked = true;
    }
    if (own && !this_thread.waiting_since)
        this_thread.waiting_since = own->blocks ? ticks() : this_thread.last_ticks;
    this_thread.armed = true;
    return REAL(ibv_get_cq_event)(channel, cq, cq_context);
}
