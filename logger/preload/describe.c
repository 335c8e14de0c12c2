/* Records whom a QP is connected to. */
#include <errno.h>

#include "logger/preload/symbols.h"
#include "logger/preload/thread.h"
#include "logger/preload/verbs.h"

/* The QP's row, and then its text in pieces. */
static void put_description(struct record row, const struct call_qp_text *text)
{
    struct record *place = thread_find_room(true); /* first, since it may choose the clock */

    row.time_ns = ticks();
    thread_put(place, row);
    for (size_t i = 0; i < CALL_QP_PIECES; i++) {
        struct record piece = { .time_ns = row.time_ns,
                                .flow = row.flow,
                                .kind = CALL_QP_TEXT,
                                .opcode = (uint8_t)i,
                                .port = row.port };

        memcpy(&piece.aux, (const char *)text + i * sizeof(piece.aux), sizeof(piece.aux));
        thread_put(thread_find_room(true), piece);
    }
    thread_publish();
}

static void describe(struct ibv_qp *qp, const struct ibv_qp_attr *given, int mask)
{
    const struct ibv_ah_attr *path = &given->ah_attr;
    struct record row = { .flow = qp->qp_num,
                          .psn = mask & IBV_QP_DEST_QPN ? given->dest_qp_num : 0,
                          .wire_bytes =
                              (uint16_t)(mask & IBV_QP_PATH_MTU ? 128U << given->path_mtu : 0),
                          .kind = CALL_QP,
                          .opcode = (uint8_t)qp->qp_type,
                          .port = verbs_device(qp->context) };
    struct call_qp_text text = { 0 };
    struct ibv_qp_init_attr made = { 0 };
    union ibv_gid gid;

    if (REAL(ibv_query_qp) &&
        !REAL(ibv_query_qp)(qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_CAP, &made)) {
        row.aux = made.cap.max_send_wr;
        row.flags = made.sq_sig_all ? CALL_SIGNALLED : 0;
    }
    if (mask & IBV_QP_AV && path->is_global) {
        row.tos = path->grh.traffic_class;
        memcpy(&text.peer, &path->grh.dgid, sizeof(text.peer));
        if (REAL(ibv_query_gid) &&
            !REAL(ibv_query_gid)(qp->context, path->port_num, path->grh.sgid_index, &gid))
            memcpy(&text.own, &gid, sizeof(text.own));
    }
    if (qp->context->device)
        memcpy(text.device, qp->context->device->name, sizeof(text.device));
    put_description(row, &text);
}

/* librdmacm connects its QPs through this too, perhaps on a context from ibv_import_device(). */
EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    int status = REAL(ibv_modify_qp)(qp, attr, attr_mask), cause = errno;

    verbs_adopt_context(qp->context);
    extended_readopt_qp(qp);
    if (!status && attr_mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RTR)
        describe(qp, attr, attr_mask);
    errno = cause;
    return status;
}
