/* An application's trace: the parts that `anytest trace` wrote, one for each process of a job. */
#pragma once

#include <glib.h>

#include "common/config/workload.h"
#include "common/trace/call_record.h"
#include "common/util/error.h"

#define NODE_NONE UINT32_MAX
#define VERB_ATOMIC REQUEST_VERBS /* one more than a workload has */

struct call_thread {
    const char *stream;
    int64_t checksum; /* -1 if its part was cut off */
    uint64_t posts, first_post_ns, last_post_ns;
};

struct call_part {
    const char *file, *name; /* the latter for people: "gpu001 rank 3" */
    const char *host, *program, *job, *session, *started;
    const char *untraced; /* why it has no calls, or "" */
    uint64_t pid, started_ns, dropped;
    uint64_t ended_ns; /* 0 if its writer never finished it */
    struct call_thread *threads;
    size_t thread_count;
    /* From its records: */
    GPtrArray *qps;
    uint64_t last_ns;
    uint64_t first_gap_ns; /* or TIME_NEVER */
    bool devx, with_cuda;
    uint64_t behind_ns; /* its clock, by which calls_link() has moved all its times */
};

/* TIME_NEVER if it posted nothing. */
static inline uint64_t calls_first_post_ns(const struct call_part *part)
{
    uint64_t first_ns = TIME_NEVER;

    for (size_t i = 0; i < part->thread_count; i++)
        first_ns =
            part->threads[i].posts ? min_u64(first_ns, part->threads[i].first_post_ns) : first_ns;
    return first_ns;
}

struct call_qp {
    struct call_qp *next; /* in the whole trace */
    struct call_part *part;
    uint32_t index;    /* among its part's */
    struct record row; /* its CALL_QP; of kind 0 if the trace lacks that */
    struct call_qp_text text;
    uint64_t requests, bytes, plain_writes;
    uint64_t first_notice_ns, first_receive_ns; /* by its own clock, of messages out and in; or 0 */
    bool direct;                                /* its queues were given out */
    struct call_qp *twin;                       /* its peer, if that was traced */
    uint32_t node,
        peer_node; /* the latter is NODE_NONE if it has no peer, or that is its own NIC */
    /* While its part is read: */
    GArray *under_way;
    size_t oldest;
    uint64_t posted, completed, received;
    void *pairs[2];    /* for the reader's caller */
    uint32_t draft_qp; /* likewise */
};

/* A NIC. Where all of a job's traffic stays within one NIC, each process is a node. */
struct call_node {
    const char *name;
    struct roce_ip address; /* unset for a process */
};

struct call_trace {
    GPtrArray *parts;
    GArray *nodes;
    struct call_qp *qps;
};

/* Whether the path is such a part, or a folder that holds some. */
bool calls_lie_in(const char *path);

/* Reads each part once. Refuses damage, and parts of different jobs. `paths` ends with NULL. */
int calls_open(const char *const *paths, struct call_trace *trace, struct error *err);
void calls_close(struct call_trace *trace);

/* A process with QPs whose requests went round verbs, or NULL. */
const struct call_part *calls_bypassing(const struct call_trace *trace);

enum call_event_kind {
    EVENT_POSTED,
    EVENT_COMPLETED, /* with success */
    EVENT_RECEIVED,
    EVENT_FAILED, /* a request or a receive; a flush after an earlier error or at teardown too */
    EVENT_OTHER,
};

struct call_event {
    enum call_event_kind kind;
    const struct record *row;
    uint32_t thread;
    struct call_qp *qp; /* may be NULL in EVENT_OTHER */
    /* Of a request. A completion also covers the unsignalled ones before it. */
    int verb; /* enum request_verb, or VERB_ATOMIC */
    uint64_t requests, bytes;
    uint64_t posted_ns, returned_ns;
    uint64_t mark; /* what the caller left here at the post, given back at the completion */
};

typedef void call_handler(void *context, struct call_event *event);

/* Hands over a part's records in order of time. With no handler it lists the part's QPs. */
int calls_read(struct call_part *part, call_handler *handler, void *context, struct error *err);

/* In links.c: pairs the QPs, names the nodes, sets the clocks, and refuses parts of two jobs. */
int calls_link(struct call_trace *trace, struct error *err);
