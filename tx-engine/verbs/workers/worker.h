/*
 * A worker: a business thread that only enqueues requests, and a submit thread that posts them and
 * polls their completions. These are the threads' steps, none of which waits. threads.c takes
 * them on the wall clock, and virtual_time.c in virtual time. Times are on the host's clock.
 */
#pragma once

#include <pthread.h>

#include "common/util/random.h"
#include "tx-engine/verbs/drivers/driver.h"

#define WORKER_POLL_BURST 16U
#define WORKER_LOG_RECORDS (4 * SCENARIO_DEPTH_MAX) /* one completion may retire a whole queue */

/* Wakes a thread, at the cost of a system call only while it sleeps. */
struct bell {
    _Atomic uint32_t rings;
    atomic_bool asleep;
};

struct worker_request {
    uint64_t due_ns; /* open loop: by the schedule, however late it was enqueued */
    uint64_t flow;
};

struct posted_request {
    uint64_t posted_ns;
    struct worker *worker;
};

/* With fewer QPs than workers, several post on one. Only its owner polls its completions. */
struct worker_qp {
    alignas(64) pthread_mutex_t lock; /* if shared: guards the next three, and the post call */
    uint64_t posted, completed;
    struct posted_request *requests; /* by message number, modulo the depth */
    struct worker *owner;
    _Atomic uint64_t issued;      /* counted only where `messages` sets an end */
    _Atomic uint32_t outstanding; /* posted, or about to be */
    atomic_bool failed;
};

/* What all workers of a host share. */
struct worker_context {
    const struct control *control;
    const struct driver_ops *ops;
    void *driver;
    uint64_t virtual_ns;       /* the time, if that is virtual */
    _Atomic uint64_t start_ns; /* TIME_NEVER until the trial runs */
    atomic_bool held;          /* nothing may be posted, to keep to limits.rate */
};

struct worker {
    struct worker_context *context;
    const struct flow_conf *conf;
    uint32_t number;        /* in the plan */
    uint32_t nth;           /* among its sender's */
    uint32_t first_flow;    /* its sender's */
    struct worker_qp *qps;  /* its sender's */
    struct rte_ring *queue; /* struct worker_request: business to submit */
    struct rte_ring *freed; /* closed loop, flows with room for a request: owner to business */
    struct rte_ring *log;   /* struct record, in order of time: submit to the stage */

    /* Writer: the business thread. */
    alignas(64) uint64_t gap_ps; /* 0: unpaced */
    uint64_t slot_ps;            /* since the trial's start */
    uint64_t turn;
    uint64_t retry_ns; /* after it found the queue full */
    struct random random;
    bool exhausted;

    /* Writer: the submit thread. */
    alignas(64) struct worker_request taken[SCENARIO_BATCH_MAX];
    uint32_t taken_count;
    uint32_t batch; /* the first of those, for which the QP has room */
    uint64_t call_ns;
    uint64_t full_ns;            /* when it last found a QP at its depth; TIME_NEVER while it is */
    _Atomic uint64_t horizon_ns; /* it will log nothing earlier */
    _Atomic uint64_t dropped;    /* records that found the log full */

    alignas(64) _Atomic uint32_t awaited; /* signalled requests on the QPs that it owns */
    struct bell business_bell, submit_bell;
};

static inline uint64_t worker_context_now_ns(const struct worker_context *context)
{
    return context->control->virtual_time ? context->virtual_ns : control_now_ns(context->control);
}

static inline bool worker_shares_qps(const struct worker *worker)
{
    return worker->conf->qps < worker->conf->workers;
}

/* The flow of the `index`th QP that it posts on. */
static inline uint32_t worker_flow(const struct worker *worker, uint32_t index)
{
    return worker->first_flow + worker->nth % worker->conf->qps + index * worker->conf->workers;
}

void bell_ring(struct bell *bell);

/* When its group starts and stops to send. */
uint64_t worker_start_ns(const struct worker *worker);
uint64_t worker_stop_ns(const struct worker *worker);

/* The business thread: enqueues some of what is due, and returns how many. */
uint32_t worker_issue(struct worker *worker, uint64_t now_ns);

/* When there is more to enqueue, unless a completion comes first; or TIME_NEVER. */
uint64_t worker_issue_ns(const struct worker *worker);

/* The submit thread: whether the oldest request could be posted now. */
bool worker_is_ready(struct worker *worker, uint64_t now_ns);

/* Begins a post call, and returns its number of requests. If not 0, worker_post() is due. */
uint32_t worker_gather(struct worker *worker, uint64_t now_ns);
int worker_post(struct worker *worker, struct error *err);

/* Retires what a completion from its own CQ stands for. */
void worker_complete(struct worker *worker, const struct nic_completion *done);
