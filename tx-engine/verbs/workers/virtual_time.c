/* Takes the workers' steps in virtual time, where each lasts as long as `model.host.` says. */
#include <glib.h>

#include <rte_ring.h>

#include "common/plan/workers.h"
#include "tx-engine/verbs/workers/pool.h"

#define TAIL_STREAMS (UINT64_C(1) << 41) /* random streams, clear of all others */

enum activity {
    IDLE,
    POLLING,
    POSTING
};

/* A worker's two CPUs and its CQ, whose entries have the time from which they can be polled. */
struct simulated_worker {
    struct worker *worker;
    enum activity activity;
    uint64_t issue_ns, submit_ns; /* each thread's next step */
    uint64_t qp_free_ns;          /* of the one QP that it owns, if that is shared */
    struct nic_completion *cq;
    uint64_t cq_room, arrived, polling, polled;
    uint64_t visible_ns; /* of the latest */
    struct random random;
};

struct simulated_host {
    struct host_costs costs;
    uint64_t lock_free_ns;
    struct simulated_worker states[SCENARIO_WORKERS_MAX]; /* by the plan's numbers */
};

static struct simulated_worker *state_of(const struct worker_pool *pool,
                                         const struct worker *worker)
{
    return &((struct simulated_host *)pool->runner_state)->states[worker->number];
}

static uint64_t visible_ns(const struct simulated_worker *state, uint64_t index)
{
    return index < state->arrived ? state->cq[index % state->cq_room].time_ns : TIME_NEVER;
}

static uint64_t count_visible(const struct simulated_worker *state, uint64_t now_ns)
{
    uint64_t count = 0;

    while (count < WORKER_POLL_BURST && visible_ns(state, state->polled + count) <= now_ns)
        count++;
    return count;
}

static void plan_steps(struct simulated_worker *state, uint64_t now_ns)
{
    state->issue_ns = max_u64(worker_issue_ns(state->worker), now_ns);
    if (state->activity == IDLE)
        state->submit_ns = worker_is_ready(state->worker, now_ns)
                               ? now_ns
                               : max_u64(visible_ns(state, state->polled), now_ns);
}

static void begin_post(struct worker_pool *pool, struct simulated_worker *state)
{
    struct simulated_host *host = pool->runner_state;
    struct worker *worker = state->worker;
    uint64_t now_ns = pool->context.virtual_ns, count = worker_gather(worker, now_ns);
    struct simulated_worker *owner =
        state_of(pool, worker->qps[worker->nth % worker->conf->qps].owner);

    state->activity = count ? POSTING : IDLE;
    if (!count)
        return;
    state->submit_ns =
        max_u64(now_ns, owner->qp_free_ns) + host->costs.post_ns + count * host->costs.post_each_ns;
    if (host->costs.lock_ns)
        state->submit_ns = host->lock_free_ns =
            max_u64(state->submit_ns, host->lock_free_ns) + host->costs.lock_ns;
    owner->qp_free_ns = state->submit_ns;
    worker->horizon_ns = now_ns;
}

/* As a submit thread does: a poll, then a post call, and so on. */
static int submit_step(struct worker_pool *pool, struct simulated_worker *state, struct error *err)
{
    const struct simulated_host *host = pool->runner_state;
    uint64_t now_ns = pool->context.virtual_ns;

    if (state->activity == POSTING) {
        state->activity = IDLE;
        state->worker->horizon_ns = TIME_NEVER;
        return worker_post(state->worker, err);
    }
    if (state->activity == IDLE && (state->polling = count_visible(state, now_ns))) {
        state->activity = POLLING;
        state->submit_ns = now_ns + state->polling * host->costs.reap_ns;
        return 0;
    }
    for (; state->polling; state->polling--)
        worker_complete(state->worker, &state->cq[state->polled++ % state->cq_room]);
    begin_post(pool, state);
    return 0;
}

static int take_step(struct worker_pool *pool, struct simulated_worker *state, struct error *err)
{
    struct worker *worker = state->worker;
    uint64_t now_ns = pool->context.virtual_ns;
    int status = 0;

    if (state->issue_ns <= now_ns)
        worker_issue(worker, now_ns);
    else
        status = submit_step(pool, state, err);
    if (!worker_shares_qps(worker))
        plan_steps(state, now_ns);
    for (uint32_t nth = 0; worker_shares_qps(worker) && nth < worker->conf->workers; nth++)
        plan_steps(state - worker->nth + nth, now_ns);
    return status;
}

static uint64_t next_step_ns(const struct worker_pool *pool, struct simulated_worker **next)
{
    uint64_t next_ns = TIME_NEVER;

    for (uint32_t i = 0; i < pool->count; i++) {
        struct simulated_worker *state = state_of(pool, pool->workers[i]);
        uint64_t step_ns = min_u64(state->issue_ns, state->submit_ns);

        if (step_ns < next_ns) {
            next_ns = step_ns;
            *next = state;
        }
    }
    return next_ns;
}

/* Without room, the window ends here; the model and the stage make some before the next. */
static bool has_room(struct worker_pool *pool, const struct simulated_worker *state,
                     struct window window)
{
    if (rte_ring_free_count(pool->context.control->nic_commands) < SCENARIO_BATCH_MAX)
        return false;
    if (rte_ring_count(state->worker->log) < WORKER_LOG_RECORDS / 2)
        return true;
    if (pool->context.virtual_ns > window.now_ns)
        return false;
    worker_pool_log_flush(pool);
    return true;
}

static int run_window(struct worker_pool *pool, struct window window, struct error *err)
{
    uint64_t *now_ns = &pool->context.virtual_ns, step_ns;
    struct simulated_worker *state = NULL;
    int status = 0;

    *now_ns = max_u64(*now_ns, window.now_ns);
    for (uint32_t i = 0; i < pool->count; i++) {
        worker_pool_log_rewind(pool->workers[i]->log);
        plan_steps(state_of(pool, pool->workers[i]), *now_ns);
    }
    while ((step_ns = next_step_ns(pool, &state)) < window.until_ns && !status) {
        *now_ns = max_u64(*now_ns, step_ns);
        if (!has_room(pool, state, window))
            break;
        status = take_step(pool, state, err);
    }
    pool->stage->wake_ns = min_u64(pool->stage->wake_ns, step_ns);
    return status;
}

void worker_pool_deliver(struct worker_pool *pool, const struct nic_completion *done)
{
    struct simulated_host *host = pool->runner_state;
    uint32_t flow = end_flow(work_end(done->id));

    if (!host || (!work_is_signalled(done->id) && !done->status))
        return;

    struct simulated_worker *state =
        &host->states[workers_owner(&pool->context.control->plan, flow)];
    struct nic_completion *entry = &state->cq[state->arrived++ % state->cq_room];
    uint64_t tail_ns =
        random_unit(&state->random) < host->costs.tail_share ? host->costs.tail_ns : 0;

    *entry = *done;
    entry->time_ns = state->visible_ns =
        max_u64(state->visible_ns, done->time_ns + host->costs.completion_ns + tail_ns);
}

static int start_simulation(struct worker_pool *pool, struct error *err)
{
    const struct control *control = pool->context.control;
    struct simulated_host *host = pool->runner_state = g_new0(struct simulated_host, 1);

    (void)err;
    host->costs = control->model_host.costs;
    for (uint32_t i = 0; i < pool->count; i++) {
        struct worker *worker = pool->workers[i];
        struct simulated_worker *state = state_of(pool, worker);

        state->worker = worker;
        state->random = random_stream(control->plan.seed, TAIL_STREAMS + worker->number);
        state->cq_room = (uint64_t)workers_qps(worker->conf, worker->nth) * worker->conf->depth;
        state->cq = g_new0(struct nic_completion, state->cq_room);
    }
    return 0;
}

static void stop_simulation(struct worker_pool *pool)
{
    for (uint32_t i = 0; pool->runner_state && i < pool->count; i++)
        g_free(state_of(pool, pool->workers[i])->cq);
    g_clear_pointer(&pool->runner_state, g_free);
}

const struct worker_runner runner_virtual_time = { start_simulation, run_window, stop_simulation };
