#include "tx-engine/verbs/crew.h"

#include <errno.h>
#include <stdlib.h>

#include <rte_ring.h>

#include "common/plan/message.h"
#include "common/plan/workers.h"
#include "common/shm/allowance.h"

#define OPEN_QUEUE_REQUESTS 4096U /* what is due beyond these waits in the schedule */
#define GAP_MAX_PS 1e18
#define BUSY_RECORDS 1024U
#define WORKER_STREAMS (UINT64_C(1) << 40) /* random streams, clear of the flows' */

static void *allocate(size_t bytes)
{
    void *memory = aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_CACHE_LINE_ROUNDUP(bytes));

    return memory ? memset(memory, 0, bytes) : NULL;
}

/* In private memory. With `warm`, no page of it faults while a request is being timed. */
static struct rte_ring *new_ring(uint32_t capacity, uint32_t element_bytes, bool warm)
{
    size_t bytes = (size_t)rte_ring_get_memsize_elem(element_bytes, rte_align32pow2(capacity + 1));
    struct rte_ring *ring = warm ? allocate(bytes) : aligned_alloc(RTE_CACHE_LINE_SIZE, bytes);

    if (ring)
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

static bool make_rings(struct worker *worker, bool warm)
{
    uint32_t places = workers_qps(worker->conf, worker->nth) * closed_depth(worker);
    bool open = worker->conf->open_loop;

    worker->queue = new_ring(open ? OPEN_QUEUE_REQUESTS : places, sizeof(struct request), warm);
    worker->freed = new_ring(open ? 1 : places, sizeof(uint32_t), warm);
    worker->log = new_ring(WORKER_LOG_RECORDS - 1, sizeof(struct record), warm);
    if (!worker->queue || !worker->freed || !worker->log)
        return false;
    if (!open)
        free_every_place(worker);
    return true;
}

/* They belong to the sender's first worker. */
static bool make_qps(struct worker **team)
{
    const struct flow_conf *conf = team[0]->conf;
    struct worker_qp *qps = allocate(conf->qps * sizeof(*qps));
    struct posted_request *requests = allocate((size_t)conf->qps * conf->depth * sizeof(*requests));

    if (!qps || !requests) {
        free(qps);
        free(requests);
        return false;
    }
    for (uint32_t q = 0; q < conf->qps; q++) {
        pthread_mutex_init(&qps[q].lock, NULL);
        qps[q].requests = requests + (size_t)q * conf->depth;
        qps[q].owner = team[q % conf->workers];
    }
    for (uint32_t nth = 0; nth < conf->workers; nth++)
        team[nth]->qps = qps;
    return true;
}

static bool add_team(struct crew *crew, const struct plan_group *group, uint32_t sender)
{
    const struct control *control = crew->shop.control;
    struct worker **team = &crew->workers[crew->count];

    for (uint32_t nth = 0; nth < group->conf.workers; nth++) {
        struct worker *worker = allocate(sizeof(*worker));

        if (!worker)
            return false;
        worker->shop = &crew->shop;
        worker->conf = &group->conf;
        worker->number = group->first_worker + sender * group->conf.workers + nth;
        worker->nth = nth;
        worker->first_flow = group->first_flow + sender * group->conf.qps;
        worker->horizon_ns = TIME_NEVER;
        crew->workers[crew->count++] = worker;
        set_pace(worker, &control->plan, group);
        if (!make_rings(worker, !control->virtual_time))
            return false;
        crew->lanes[crew->count - 1].ring = worker->log;
    }
    return make_qps(team);
}

static bool add_teams(struct crew *crew)
{
    const struct control *control = crew->shop.control;
    const struct plan *plan = &control->plan;

    for (uint32_t g = 0; g < plan->group_count; g++) {
        const struct plan_group *group = &plan->groups[g];

        crew->wire_bytes[g] = plan_message_wire_bytes(plan, group);
        for (uint32_t s = 0; group->conf.workers && s < group->conf.senders; s++) {
            if (end_own(plan, 2 * (group->first_flow + s * group->conf.qps))->host != control->host)
                continue;
            crew->queue_bytes += crew->wire_bytes[g] * group->conf.qps * group->conf.depth;
            if (!add_team(crew, group, s))
                return false;
        }
    }
    crew->lanes[crew->count].ring = new_ring(WORKER_LOG_RECORDS - 1, sizeof(struct record), false);
    return crew->lanes[crew->count].ring;
}

static void free_crew(struct crew *crew)
{
    for (uint32_t i = 0; i < crew->count; i++) {
        struct worker *worker = crew->workers[i];

        if (!worker->nth && worker->qps) {
            free(worker->qps->requests);
            free(worker->qps);
        }
        free(worker->queue);
        free(worker->freed);
        free(worker->log);
        free(worker);
    }
    free(crew->lanes[crew->count].ring);
    free(crew);
}

int crew_open(struct stage *stage, const struct driver_ops *ops, void *driver, struct crew **crew,
              struct error *err)
{
    *crew = NULL;
    if (!stage->control->plan.worker_count)
        return 0;

    struct crew *made = calloc(1, sizeof(*made));

    if (!made)
        return error_set(err, -ENOMEM, "out of memory");
    made->shop = (struct workshop){
        .control = stage->control, .ops = ops, .driver = driver, .start_ns = TIME_NEVER
    };
    made->stage = stage;
    made->engine = stage->control->virtual_time ? &crew_model : &crew_threads;

    bool whole = add_teams(made);

    if (whole && made->count)
        *crew = made;
    else
        free_crew(made);
    return whole ? 0 : error_set(err, -ENOMEM, "out of memory; lower workers, qps or depth");
}

void crew_close(struct crew *crew)
{
    if (!crew)
        return;
    crew->engine->stop(crew);
    crew_log_flush(crew);
    free_crew(crew);
}

int crew_arm(struct crew *crew, struct error *err)
{
    return crew->engine_state ? 0 : crew->engine->start(crew, err);
}

void crew_run(struct crew *crew, uint64_t start_ns)
{
    crew->shop.start_ns = start_ns;
    for (uint32_t i = 0; i < crew->count; i++) {
        bell_ring(&crew->workers[i]->business_bell);
        bell_ring(&crew->workers[i]->submit_bell);
    }
}

static void keep_to_limit(struct crew *crew, struct window window)
{
    struct stage *stage = crew->stage;
    uint64_t wake_ns = stage->wake_ns;
    bool was_held = crew->shop.held;

    crew->shop.held = allowance_is_spent(stage, allowance_of_nic(0), stage->control->nic_count,
                                         crew->queue_bytes, window);
    stage->wake_ns = min_u64(stage->wake_ns, wake_ns);
    for (uint32_t i = 0; was_held && !crew->shop.held && i < crew->count; i++)
        bell_ring(&crew->workers[i]->submit_bell);
}

/* The stage naps whenever the logs allow it, since it may share a CPU with what is being timed. */
int crew_poll(struct crew *crew, struct window window, struct error *err)
{
    uint32_t released = crew_log_release(crew, window.now_ns);

    keep_to_limit(crew, window);

    int status = crew->engine_state ? crew->engine->poll(crew, window, err) : 0;

    return status < 0 ? status : released >= BUSY_RECORDS;
}
