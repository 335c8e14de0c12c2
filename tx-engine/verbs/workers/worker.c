#include "tx-engine/verbs/workers/worker.h"

#include <rte_ring.h>

#include "common/plan/workers.h"
#include "common/shm/allowance.h"
#include "common/shm/futex.h"

#define FULL_QUEUE_NAP_NS (50 * NS_PER_US)

void bell_ring(struct bell *bell)
{
    bell->rings++;
    if (bell->asleep)
        futex_wake(&bell->rings);
}

uint64_t worker_start_ns(const struct worker *worker)
{
    return time_add(worker->context->start_ns, worker->conf->start_ns);
}

/* The lease is read here too, because the stage's own thread may be the one that hangs. */
uint64_t worker_stop_ns(const struct worker *worker)
{
    const struct control *control = worker->context->control;
    uint64_t start_ns = worker->context->start_ns;

    if (start_ns == TIME_NEVER)
        return 0;
    return min_u64(min_u64(allowance_stop_ns(control), control->lease_ns),
                   time_add(start_ns, worker->conf->stop_ns));
}

static struct worker_qp *qp_of(const struct worker *worker, uint64_t flow)
{
    return &worker->qps[flow - worker->first_flow];
}

static bool takes_another(const struct worker *worker, uint32_t flow)
{
    struct worker_qp *qp = qp_of(worker, flow);

    return !qp->failed && (!worker->conf->messages || qp->issued++ < worker->conf->messages);
}

/* A QP takes a batch's worth in turn. */
static bool next_open_flow(struct worker *worker, uint32_t *flow)
{
    uint32_t qps = workers_qps(worker->conf, worker->nth), batch = worker->conf->batch;

    for (uint32_t tried = 0; tried < qps; tried++) {
        *flow = worker_flow(worker, (uint32_t)(worker->turn++ / batch % qps));
        if (takes_another(worker, *flow))
            return true;
        worker->turn += (batch - worker->turn % batch) % batch;
    }
    worker->exhausted = true;
    return false;
}

static bool next_closed_flow(struct worker *worker, uint32_t *flow)
{
    while (rte_ring_sc_dequeue_elem(worker->freed, flow, sizeof(*flow)) == 0)
        if (takes_another(worker, *flow))
            return true;
    return false;
}

static uint64_t slot_ns(const struct worker *worker)
{
    return time_add(worker->context->start_ns, ps_to_ns(worker->slot_ps));
}

/* A closed loop loses the slots that it could not use; an open one owes them all. */
static void take_slot(struct worker *worker, uint64_t now_ns)
{
    double spread = worker->conf->jitter * (2 * random_unit(&worker->random) - 1);
    uint64_t now_ps = ns_to_ps(now_ns - worker->context->start_ns);

    worker->slot_ps = time_add(worker->slot_ps, (uint64_t)((double)worker->gap_ps * (1 + spread)));
    if (!worker->conf->open_loop)
        worker->slot_ps = max_u64(worker->slot_ps, now_ps);
}

uint32_t worker_issue(struct worker *worker, uint64_t now_ns)
{
    struct worker_request requests[SCENARIO_BATCH_MAX];
    uint32_t room = (uint32_t)min_u64(rte_ring_free_count(worker->queue), ARRAY_SIZE(requests));
    uint32_t count = 0, flow;
    bool open = worker->conf->open_loop;

    if (now_ns >= worker_stop_ns(worker)) {
        worker->retry_ns = time_add(now_ns, FULL_QUEUE_NAP_NS);
        return 0;
    }
    worker->retry_ns = room ? 0 : now_ns + FULL_QUEUE_NAP_NS;
    while (count < room && slot_ns(worker) <= now_ns &&
           (open ? next_open_flow(worker, &flow) : next_closed_flow(worker, &flow))) {
        requests[count++] = (struct worker_request){ open ? slot_ns(worker) : now_ns, flow };
        if (worker->gap_ps)
            take_slot(worker, now_ns);
    }
    if (!count)
        return 0;
    rte_ring_sp_enqueue_bulk_elem(worker->queue, requests, sizeof(*requests), count, NULL);
    bell_ring(&worker->submit_bell);
    return count;
}

uint64_t worker_issue_ns(const struct worker *worker)
{
    uint64_t due_ns = max_u64(slot_ns(worker), worker->retry_ns);

    if (worker->conf->open_loop ? worker->exhausted : rte_ring_empty(worker->freed))
        return TIME_NEVER;
    return due_ns < worker_stop_ns(worker) ? due_ns : TIME_NEVER;
}

static void forget_taken(struct worker *worker, uint32_t count)
{
    worker->taken_count -= count;
    memmove(worker->taken, worker->taken + count, worker->taken_count * sizeof(*worker->taken));
}

/* Returns the QP of the oldest request that can still be posted, or NULL. */
static struct worker_qp *take_requests(struct worker *worker)
{
    for (;; forget_taken(worker, 1)) {
        worker->taken_count += rte_ring_sc_dequeue_burst_elem(
            worker->queue, worker->taken + worker->taken_count, sizeof(*worker->taken),
            worker->conf->batch - worker->taken_count, NULL);
        if (!worker->taken_count)
            return NULL;
        if (!qp_of(worker, worker->taken->flow)->failed)
            return qp_of(worker, worker->taken->flow);
    }
}

bool worker_is_ready(struct worker *worker, uint64_t now_ns)
{
    const struct worker_qp *qp;

    if (now_ns >= worker_stop_ns(worker) || worker->context->held || !(qp = take_requests(worker)))
        return false;
    if (qp->outstanding < worker->conf->depth)
        return true;
    worker->full_ns = TIME_NEVER;
    return false;
}

uint32_t worker_gather(struct worker *worker, uint64_t now_ns)
{
    if (!worker_is_ready(worker, now_ns))
        return 0;

    struct worker_qp *qp = qp_of(worker, worker->taken->flow);
    uint32_t wanted = 1, outstanding = qp->outstanding;

    while (wanted < worker->taken_count && worker->taken[wanted].flow == worker->taken->flow)
        wanted++;
    do {
        worker->batch = (uint32_t)min_u64(wanted, worker->conf->depth - outstanding);
    } while (
        !atomic_compare_exchange_weak(&qp->outstanding, &outstanding, outstanding + worker->batch));
    if (worker->batch < wanted || worker->full_ns == TIME_NEVER)
        worker->full_ns = now_ns;
    worker->call_ns = worker_context_now_ns(worker->context);
    return worker->batch;
}

static void log_step(struct worker *worker, uint32_t flow, uint64_t message, struct record record)
{
    record.flow = flow;
    record.psn = (uint32_t)message;
    record.port = end_own(&worker->context->control->plan, 2 * flow)->device;
    if (rte_ring_sp_enqueue_elem(worker->log, &record, sizeof(record)))
        worker->dropped++;
}

static void log_call(struct worker *worker, uint64_t first, uint64_t returned_ns)
{
    uint32_t flow = (uint32_t)worker->taken->flow;

    for (uint32_t i = 0; i < worker->batch; i++)
        log_step(worker, flow, first + i,
                 (struct record){ .time_ns = worker->call_ns,
                                  .aux = worker->conf->message_bytes,
                                  .kind = RECORD_VERBS,
                                  .opcode = VERBS_POSTED });
    for (uint32_t i = 0; i < worker->batch; i++) {
        uint64_t due_ns = worker->taken[i].due_ns;
        unsigned flags = (workers_signal(worker->conf, first + i) ? SUBMIT_SIGNALLED : 0) |
                         (worker->full_ns > due_ns ? SUBMIT_HELD : 0);

        log_step(worker, flow, first + i,
                 (struct record){ .time_ns = returned_ns,
                                  .aux = returned_ns - due_ns,
                                  .wire_bytes = (uint16_t)worker->batch,
                                  .kind = RECORD_SUBMIT,
                                  .opcode = (uint8_t)flags });
    }
}

static void lock(const struct worker *worker, struct worker_qp *qp)
{
    if (worker_shares_qps(worker))
        pthread_mutex_lock(&qp->lock);
}

static void unlock(const struct worker *worker, struct worker_qp *qp)
{
    if (worker_shares_qps(worker))
        pthread_mutex_unlock(&qp->lock);
}

/* The wait for a shared QP counts as part of the call, as that for a provider's own lock would. */
int worker_post(struct worker *worker, struct error *err)
{
    struct worker_context *context = worker->context;
    struct worker_qp *qp = qp_of(worker, worker->taken->flow);
    uint32_t end = 2 * (uint32_t)worker->taken->flow + SIDE_REQUESTER, signalled = 0;
    uint64_t ids[SCENARIO_BATCH_MAX];

    lock(worker, qp);

    uint64_t first = qp->posted;

    for (uint32_t i = 0; i < worker->batch; i++, qp->posted++) {
        ids[i] = work_id(qp->posted, workers_signal(worker->conf, qp->posted), end);
        signalled += work_is_signalled(ids[i]);
        qp->requests[qp->posted % worker->conf->depth] =
            (struct posted_request){ worker->call_ns, worker };
    }
    int status = context->ops->post_sends(context->driver, end, ids, worker->batch,
                                          context->virtual_ns, err);
    uint64_t returned_ns = worker_context_now_ns(context);

    qp->owner->awaited += signalled;
    unlock(worker, qp);
    if (status < 0)
        return status;
    if (qp->owner != worker)
        bell_ring(&qp->owner->submit_bell);
    log_call(worker, first, returned_ns);
    forget_taken(worker, worker->batch);
    return 0;
}

static void retire_oldest(struct worker *worker, uint32_t flow, uint8_t status, uint64_t now_ns)
{
    struct worker_qp *qp = qp_of(worker, flow);
    uint64_t message = qp->completed++;
    struct posted_request request = qp->requests[message % worker->conf->depth];

    log_step(worker, flow, message,
             (struct record){ .time_ns = now_ns,
                              .aux = now_ns - request.posted_ns,
                              .kind = RECORD_VERBS,
                              .opcode = VERBS_COMPLETED,
                              .syndrome = status });
    worker->awaited -= workers_signal(worker->conf, message);
    qp->outstanding--;
    if (worker->conf->open_loop || qp->failed)
        return;
    rte_ring_sp_enqueue_elem(request.worker->freed, &flow, sizeof(flow));
    /* Once for a run of one worker's requests, which may so become one batch. */
    if (workers_signal(worker->conf, message) ||
        qp->requests[qp->completed % worker->conf->depth].worker != request.worker)
        bell_ring(&request.worker->business_bell);
}

/* A QP completes in order, so the unsignalled requests before this one have ended too. */
void worker_complete(struct worker *worker, const struct nic_completion *done)
{
    uint32_t flow = end_flow(work_end(done->id));
    uint64_t message = work_message(done->id);
    struct worker_qp *qp = qp_of(worker, flow);

    lock(worker, qp);

    uint64_t now_ns = worker_context_now_ns(worker->context);
    uint8_t earlier = qp->failed ? done->status : 0;

    if (done->status)
        qp->failed = true;
    while (qp->completed <= message && qp->completed < qp->posted)
        retire_oldest(worker, flow, qp->completed == message ? done->status : earlier, now_ns);
    unlock(worker, qp);
}
