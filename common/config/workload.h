/*
 * `workload.`: an application's traffic, request by request, in place of the flows' steady load. It
 * is a collective, or the lists that a trace or a capture gave. keys_workload.c has each field's
 * meaning, bounds and default.
 */
#pragma once

#include "common/config/types.h"

#define WORKLOAD_NODES_MAX 256
#define WORKLOAD_REQUESTS_MAX 65536              /* entries, each of which may repeat */
#define WORKLOAD_BYTES_MAX (1U << 30)            /* of one request */
#define WORKLOAD_MODEL_BYTES (UINT64_C(4) << 30) /* which the model carries in seconds */

enum collective {
    COLLECTIVE_NONE,
    COLLECTIVE_RING_ALLREDUCE,
    COLLECTIVE_ALL_TO_ALL,
};

/* The first three are enum roce_verb. */
enum request_verb {
    REQUEST_WRITE,
    REQUEST_SEND,
    REQUEST_READ,
    REQUEST_WRITE_IMM,
    REQUEST_VERBS
};

extern const char *const request_verb_names[REQUEST_VERBS + 1];

/* Whether the peer sees it arrive. */
static inline bool request_notifies(int verb)
{
    return verb == REQUEST_SEND || verb == REQUEST_WRITE_IMM;
}

enum wait_kind {
    WAIT_COMPLETED, /* requests of a QP that starts at this node */
    WAIT_RECEIVED,  /* notifying requests of a QP that ends at it */
    WAIT_KINDS
};

/* Until so many of that QP's have come; one more for each repeat. A count of 0 is no wait. */
struct request_wait {
    uint32_t qp, count;
};

/* A QP posts its requests in order. */
struct request_conf {
    uint64_t gap_ns;      /* at least, since the QP's previous post or the start */
    uint64_t reaction_ns; /* at least, since the last of its waits ended */
    uint32_t qp, bytes, count;
    int verb; /* enum request_verb */
    struct request_wait waits[WAIT_KINDS];
};

struct workload_qp_conf {
    uint32_t from, to; /* nodes */
    uint32_t dscp;     /* or CONFIG_ANY: that of the flows */
};

/* A NIC of the application. */
struct node_conf {
    char name[2 * CONFIG_NAME_MAX];
    char address[CONFIG_NAME_MAX];
    char nic[2 * CONFIG_NAME_MAX];
    uint64_t took_ns, completion_ns; /* in the original; 0 if that is not known */
};

enum workload_symptom {
    WORKLOAD_NO_SYMPTOM,
    WORKLOAD_SLOW_PATH,
    WORKLOAD_LATE_HOST,
    WORKLOAD_ERRORS,
    WORKLOAD_SYMPTOMS
};

extern const char *const workload_symptom_names[WORKLOAD_SYMPTOMS + 1];

struct workload_conf {
    int collective; /* enum collective */
    uint32_t ranks; /* 0: every NIC */
    uint64_t size_bytes;
    uint32_t steps;
    uint64_t compute_ns;
    struct {
        uint64_t duration_ns; /* 0: there is no original */
        int symptom;          /* enum workload_symptom */
        uint32_t node, peer;
        char left_out[CONFIG_TEXT_MAX];
    } original;
    struct node_conf *nodes;
    size_t node_count;
    struct workload_qp_conf *qps;
    size_t qp_count;
    struct request_conf *requests;
    size_t request_count;
};

static inline bool workload_is_set(const struct workload_conf *workload)
{
    return workload->collective || workload->node_count || workload->qp_count ||
           workload->request_count;
}
