#include "tx-engine/verbs/workers/pool.h"

#include <stdlib.h>

#include <rte_ring.h>

#include "common/plan/workers.h"
#include "common/shm/allowance.h"
#include "common/util/aligned.h"

#define OPEN_QUEUE_REQUESTS 4096U /* what is due beyond these waits in the schedule */
#define GAP_MAX_PS 1e18
#define BUSY_RECORDS 1024U
#define WORKER_STREAMS (UINT64_C(1) << 40) /* random streams, clear of the flows' */

/* In private memory. With `warm`, no page of it faults while a request is being timed. */
static struct rte_ring *new_ring(uint32_t capacity, uint32_t element_bytes, bool warm)
{
    size_t bytes = (size_t)rte_ring_get_memsize_elem(element_bytes, rte_align32pow2(capacity + 1));
    struct rte_ring *ring = warm ? aligned_new_lines(bytes) : aligned_new(CACHE_LINE_BYTES, bytes);

    rte_ring_init(ring, "worker", capacity, RING_F_SP_ENQ | RING_F_SC_DEQ | RING_F_EXACT_SZ);
    return ring;
}

/* Of a QP's depth; workers that share one divide it. */
static uint32_t closed_depth(const struct worker *worker)
{
    const struct flow_conf *conf = worker->conf;
    uint32_t sharers = (conf->workers - worker->nth % conf->qps + conf->qps - 1) / conf->qps;

    return (uint32_t)max_u64((conf->depth + sharers - 1 - worker->nth / conf->qps) / sharers, 1);
}

static void free_every_place(struct worker *worker)
{
    uint32_t qps = workers_qps(worker->conf, worker->nth), depth = closed_depth(worker);

    for (uint32_t filled = 0; filled < depth; filled += worker->conf->batch) {
        for (uint32_t index = 0; index < qps; index++) {
            uint32_t flow = worker_flow(worker, index);

            for (uint64_t i = min_u64(worker->conf->batch, depth - filled); i; i--)
                rte_ring_sp_enqueue_elem(worker->freed, &flow, sizeof(flow));
        }
    }
}

/* A sender's workers take turns, so that together they are evenly paced. */
static void set_pace(struct worker *worker, const struct plan *plan, const struct plan_group *group)
{
    const struct flow_conf *conf = worker->conf;
    double gap_ps = (double)plan_message_wire_bytes(plan, group) * 8e12 * conf->senders *
                    conf->workers / (double)max_u64(group->rate_bps, 1);

    if (conf->open_loop || group->rate_bps / conf->senders < plan->link_bps)
        worker->gap_ps = max_u64((uint64_t)(gap_ps < GAP_MAX_PS ? gap_ps + 0.5 : GAP_MAX_PS), 1);
    worker->slot_ps = group->rate_bps ? time_add(ns_to_ps(conf->start_ns),
                                                 worker->gap_ps / conf->workers * worker->nth)
                                      : TIME_NEVER;
    worker->random = random_stream(plan->seed, WORKER_STREAMS + worker->number);
}

static void make_rings(struct worker *worker, bool warm)
{
    uint32_t places = workers_qps(worker->conf, worker->nth) * closed_depth(worker);
    bool open = worker->conf->open_loop;

    worker->queue =
        new_ring(open ? OPEN_QUEUE_REQUESTS : places, sizeof(struct worker_request), warm);
    worker->freed = new_ring(open ? 1 : places, sizeof(uint32_t), warm);
    worker->log = new_ring(WORKER_LOG_RECORDS - 1, sizeof(struct record), warm);
    if (!open)
        free_every_place(worker);
}

/* They belong to the sender's first worker. */
static void make_qps(struct worker **workers)
{
    const struct flow_conf *conf = workers[0]->conf;
    struct worker_qp *qps = aligned_new_lines(conf->qps * sizeof(*qps));
    struct posted_request *requests =
        aligned_new_lines((size_t)conf->qps * conf->depth * sizeof(*requests));

    for (uint32_t q = 0; q < conf->qps; q++) {
        pthread_mutex_init(&qps[q].lock, NULL);
        qps[q].requests = requests + (size_t)q * conf->depth;
        qps[q].owner = workers[q % conf->workers];
    }
    for (uint32_t nth = 0; nth < conf->workers; nth++)
        workers[nth]->qps = qps;
}

static void add_sender(struct worker_pool *pool, const struct plan_group *group, uint32_t sender)
{
    const struct control *control = pool->context.control;
    struct worker **workers = &pool->workers[pool->count];

    for (uint32_t nth = 0; nth < group->conf.workers; nth++) {
        struct worker *worker = aligned_new_lines(sizeof(*worker));

        worker->context = &pool->context;
        worker->conf = &group->conf;
        worker->number = group->first_worker + sender * group->conf.workers + nth;
        worker->nth = nth;
        worker->first_flow = group->first_flow + sender * group->conf.qps;
        worker->horizon_ns = TIME_NEVER;
        pool->workers[pool->count++] = worker;
        set_pace(worker, &control->plan, group);
        make_rings(worker, !control->virtual_time);
        pool->readers[pool->count - 1].ring = worker->log;
    }
    make_qps(workers);
}

static void add_senders(struct worker_pool *pool)
{
    const struct control *control = pool->context.control;
    const struct plan *plan = &control->plan;

    for (uint32_t g = 0; g < plan->group_count; g++) {
        const struct plan_group *group = &plan->groups[g];

        pool->wire_bytes[g] = plan_message_wire_bytes(plan, group);
        for (uint32_t s = 0; group->conf.workers && s < group->conf.senders; s++) {
            if (end_own(plan, 2 * (group->first_flow + s * group->conf.qps))->host != control->host)
                continue;
            pool->queue_bytes += pool->wire_bytes[g] * group->conf.qps * group->conf.depth;
            add_sender(pool, group, s);
        }
    }
    pool->readers[pool->count].ring =
        new_ring(WORKER_LOG_RECORDS - 1, sizeof(struct record), false);
}

static void free_pool(struct worker_pool *pool)
{
    for (uint32_t i = 0; i < pool->count; i++) {
        struct worker *worker = pool->workers[i];

        if (!worker->nth) {
            free(worker->qps->requests);
            free(worker->qps);
        }
        free(worker->queue);
        free(worker->freed);
        free(worker->log);
        free(worker);
    }
    free(pool->readers[pool->count].ring);
    g_free(pool);
}

struct worker_pool *worker_pool_open(struct stage *stage, const struct driver_ops *ops,
                                     void *driver)
{
    if (!stage->control->plan.worker_count)
        return NULL;

    struct worker_pool *pool = g_new0(struct worker_pool, 1);

    pool->context = (struct worker_context){
        .control = stage->control, .ops = ops, .driver = driver, .start_ns = TIME_NEVER
    };
    pool->stage = stage;
    pool->runner = stage->control->virtual_time ? &runner_virtual_time : &runner_threads;
    add_senders(pool);
    if (pool->count)
        return pool;
    free_pool(pool);
    return NULL;
}

void worker_pool_close(struct worker_pool *pool)
{
    if (!pool)
        return;
    pool->runner->stop(pool);
    worker_pool_log_flush(pool);
    free_pool(pool);
}

int worker_pool_arm(struct worker_pool *pool, struct error *err)
{
    return pool->runner_state ? 0 : pool->runner->start(pool, err);
}

void worker_pool_run(struct worker_pool *pool, uint64_t start_ns)
{
    pool->context.start_ns = start_ns;
    worker_pool_wake(pool);
}

static void keep_to_limit(struct worker_pool *pool, struct window window)
{
    struct stage *stage = pool->stage;
    uint64_t wake_ns = stage->wake_ns;
    bool was_held = pool->context.held;

    pool->context.held = allowance_is_spent(stage, allowance_of_nic(0), stage->control->nic_count,
                                            pool->queue_bytes, window);
    stage->wake_ns = min_u64(stage->wake_ns, wake_ns);
    for (uint32_t i = 0; was_held && !pool->context.held && i < pool->count; i++)
        bell_ring(&pool->workers[i]->submit_bell);
}

/* The stage naps whenever the logs allow it, since it may share a CPU with what is being timed. */
int worker_pool_poll(struct worker_pool *pool, struct window window, struct error *err)
{
    uint32_t released = worker_pool_log_release(pool, window.now_ns);

    keep_to_limit(pool, window);

    int status = pool->runner_state ? pool->runner->poll(pool, window, err) : 0;

    return status < 0 ? status : released >= BUSY_RECORDS;
}
