/*
 * The rows of an application's trace. They are struct record, in one stream for each thread, with
 * kinds of their own; docs/reference/trace-format.md describes them for users. A QP is named by
 * `port`, its device's number in the process, and `flow`, its QP number.
 */
#pragma once

#include "common/trace/record.h"

#define CALL_COMMAND "trace" /* in the run object of each part */

enum call_kind {
    /*
     * A work request. time: when its call began; aux: how long that took; psn: bytes; opcode: enum
     * ibv_wr_opcode; wire_bytes: a hash of its id; syndrome: the errno that refused it, or 0.
     */
    CALL_POST = 16,
    /*
     * aux: how long the thread had been waiting; psn: bytes received; opcode: enum ibv_wc_opcode;
     * wire_bytes: a hash of its request's id; syndrome: enum ibv_wc_status.
     */
    CALL_COMPLETION,
    /*
     * A UCX call returned. aux: how long it took; flow: its endpoint; wire_bytes: its worker; psn:
     * bytes; opcode: enum call_ucx; syndrome: minus its ucs_status_t.
     */
    CALL_UCX,
    CALL_UCX_DONE, /* the same, when such a call's request completes; aux: since the call began */
    /*
     * A QP is ready to receive, and CALL_QP_PIECES of CALL_QP_TEXT follow. psn: the peer's QP;
     * opcode: enum ibv_qp_type; wire_bytes: MTU; tos: traffic class; aux: its send queue's room.
     */
    CALL_QP,
    CALL_QP_TEXT, /* opcode: which piece; aux: eight bytes of a struct call_qp_text */
    CALL_BYPASS,  /* opcode: enum call_bypass */
    CALL_KINDS
};

/* Whether `aux` is a span of time. */
static inline bool call_has_span(const struct record *record)
{
    return record->kind >= CALL_POST && record->kind <= CALL_UCX_DONE;
}

enum call_flag {
    CALL_SIGNALLED = 1 << 0, /* of a QP: every request is */
    CALL_INLINE = 1 << 1,
    CALL_FIRST = 1 << 2,     /* of its call's requests */
    CALL_COMPLETE = 1 << 3,  /* a UCX call left nothing to complete */
    CALL_WITH_CUDA = 1 << 4, /* of a bypass: the process has a GPU's driver loaded */
};

enum call_ucx {
    CALL_UCX_PUT,
    CALL_UCX_GET,
    CALL_UCX_FLUSH,
    CALL_UCX_WORKER_FLUSH,
};

enum call_bypass {
    CALL_BYPASS_DIRECT, /* mlx5dv_init_obj() gave out the queues of the QP in `flow` */
    CALL_BYPASS_DEVX,   /* a QP was made by a firmware command */
};

struct call_qp_text {
    struct roce_ip own, peer; /* GIDs; unset where a QP has no such thing */
    char device[16];          /* cut off, and then with no NUL */
};

#define CALL_QP_PIECES (sizeof(struct call_qp_text) / sizeof(uint64_t))

/* What to tell a user whose program went round verbs. */
static inline const char *call_bypass_text(bool with_cuda)
{
    return with_cuda ? "some QPs are driven through mlx5 direct verbs, perhaps by a GPU, so their "
                       "requests are not in the trace; set NVSHMEM_IB_ENABLE_IBGDA=0, "
                       "NCCL_GIN_TYPE=2 or UCX_TLS=rc_verbs,ud_verbs,self,sm,cuda"
                     : "some QPs are driven through mlx5 direct verbs, so their requests are not "
                       "in the trace; for UCX, set UCX_TLS=rc_verbs,ud_verbs,self,sm";
}
