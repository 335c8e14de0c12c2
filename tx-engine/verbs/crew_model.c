/* Takes the workers' steps in virtual time, where each lasts as long as `model.host.` says. */
#include <errno.h>
#include <stdlib.h>

#include <rte_ring.h>

#include "common/plan/workers.h"
#include "tx-engine/verbs/crew.h"

#define TAIL_STREAMS (UINT64_C(1) << 41) /* random streams, clear of all others */

enum activity {
    IDLE,
    POLLING,
    POSTING
};

/* A worker's two CPUs and its CQ, whose entries have the time from which they can be polled. */
struct seat {
    struct worker *worker;
    enum activity activity;
    uint64_t issue_ns, submit_ns; /* each thread's next step */
    uint64_t qp_free_ns;          /* of the one QP that it owns, if that is shared */
    struct nic_completion *cq;
    uint64_t cq_room, arrived, polling, polled;
    uint64_t visible_ns; /* of the latest */
    struct random random;
};

struct host {
    struct host_costs costs;
    uint64_t lock_free_ns;
    struct seat seats[SCENARIO_WORKERS_MAX]; /* by the plan's numbers */
};

static struct seat *seat_of(const struct crew *crew, const struct worker *worker)
{
    return &((struct host *)crew->engine_state)->seats[worker->number];
}

static uint64_t visible_ns(const struct seat *seat, uint64_t index)
{
    return index < seat->arrived ? seat->cq[index % seat->cq_room].time_ns : TIME_NEVER;
}

static uint64_t count_visible(const struct seat *seat, uint64_t now_ns)
{
    uint64_t count = 0;

    while (count < WORKER_POLL_BURST && visible_ns(seat, seat->polled + count) <= now_ns)
        count++;
    return count;
}

static void plan_steps(struct seat *seat, uint64_t now_ns)
{
    seat->issue_ns = max_u64(worker_issue_ns(seat->worker), now_ns);
    if (seat->activity == IDLE)
        seat->submit_ns = worker_is_ready(seat->worker, now_ns)
                              ? now_ns
                              : max_u64(visible_ns(seat, seat->polled), now_ns);
}

static void begin_post(struct crew *crew, struct seat *seat)
{
    struct host *host = crew->engine_state;
    struct worker *worker = seat->worker;
    uint64_t now_ns = crew->shop.virtual_ns, count = worker_gather(worker, now_ns);
    struct seat *owner = seat_of(crew, worker->qps[worker->nth % worker->conf->qps].owner);

    seat->activity = count ? POSTING : IDLE;
    if (!count)
        return;
    seat->submit_ns =
        max_u64(now_ns, owner->qp_free_ns) + host->costs.post_ns + count * host->costs.post_each_ns;
    if (host->costs.lock_ns)
        seat->submit_ns = host->lock_free_ns =
            max_u64(seat->submit_ns, host->lock_free_ns) + host->costs.lock_ns;
    owner->qp_free_ns = seat->submit_ns;
    worker->horizon_ns = now_ns;
}

/* As a submit thread does: a poll, then a post call, and so on. */
static int submit_step(struct crew *crew, struct seat *seat, struct error *err)
{
    const struct host *host = crew->engine_state;
    uint64_t now_ns = crew->shop.virtual_ns;

    if (seat->activity == POSTING) {
        seat->activity = IDLE;
        seat->worker->horizon_ns = TIME_NEVER;
        return worker_post(seat->worker, err);
    }
    if (seat->activity == IDLE && (seat->polling = count_visible(seat, now_ns))) {
        seat->activity = POLLING;
        seat->submit_ns = now_ns + seat->polling * host->costs.reap_ns;
        return 0;
    }
    for (; seat->polling; seat->polling--)
        worker_complete(seat->worker, &seat->cq[seat->polled++ % seat->cq_room]);
    begin_post(crew, seat);
    return 0;
}

static int take_step(struct crew *crew, struct seat *seat, struct error *err)
{
    struct worker *worker = seat->worker;
    uint64_t now_ns = crew->shop.virtual_ns;
    int status = 0;

    if (seat->issue_ns <= now_ns)
        worker_issue(worker, now_ns);
    else
        status = submit_step(crew, seat, err);
    if (!worker_shares_qps(worker))
        plan_steps(seat, now_ns);
    for (uint32_t nth = 0; worker_shares_qps(worker) && nth < worker->conf->workers; nth++)
        plan_steps(seat - worker->nth + nth, now_ns);
    return status;
}

static uint64_t next_step_ns(const struct crew *crew, struct seat **next)
{
    uint64_t next_ns = TIME_NEVER;

    for (uint32_t i = 0; i < crew->count; i++) {
        struct seat *seat = seat_of(crew, crew->workers[i]);
        uint64_t step_ns = min_u64(seat->issue_ns, seat->submit_ns);

        if (step_ns < next_ns) {
            next_ns = step_ns;
            *next = seat;
        }
    }
    return next_ns;
}

/* Without room, the window ends here; the model and the stage make some before the next. */
static bool has_room(struct crew *crew, const struct seat *seat, struct window window)
{
    if (rte_ring_free_count(crew->shop.control->nic_commands) < SCENARIO_BATCH_MAX)
        return false;
    if (rte_ring_count(seat->worker->log) < WORKER_LOG_RECORDS / 2)
        return true;
    if (crew->shop.virtual_ns > window.now_ns)
        return false;
    crew_log_flush(crew);
    return true;
}

static int run_window(struct crew *crew, struct window window, struct error *err)
{
    uint64_t *now_ns = &crew->shop.virtual_ns, step_ns;
    struct seat *seat = NULL;
    int status = 0;

    *now_ns = max_u64(*now_ns, window.now_ns);
    for (uint32_t i = 0; i < crew->count; i++) {
        crew_log_rewind(crew->workers[i]->log);
        plan_steps(seat_of(crew, crew->workers[i]), *now_ns);
    }
    while ((step_ns = next_step_ns(crew, &seat)) < window.until_ns && !status) {
        *now_ns = max_u64(*now_ns, step_ns);
        if (!has_room(crew, seat, window))
            break;
        status = take_step(crew, seat, err);
    }
    crew->stage->wake_ns = min_u64(crew->stage->wake_ns, step_ns);
    return status;
}

void crew_model_deliver(struct crew *crew, const struct nic_completion *done)
{
    struct host *host = crew->engine_state;
    uint32_t flow = end_flow((uint32_t)(done->id % ENDS_MAX));

    if (!host || (!work_is_signalled(done->id) && !done->status))
        return;

    struct seat *seat = &host->seats[workers_owner(&crew->shop.control->plan, flow)];
    struct nic_completion *entry = &seat->cq[seat->arrived++ % seat->cq_room];
    uint64_t tail_ns =
        random_unit(&seat->random) < host->costs.tail_share ? host->costs.tail_ns : 0;

    *entry = *done;
    entry->time_ns = seat->visible_ns =
        max_u64(seat->visible_ns, done->time_ns + host->costs.completion_ns + tail_ns);
}

static int seat_workers(struct crew *crew, struct error *err)
{
    const struct control *control = crew->shop.control;
    struct host *host = crew->engine_state = calloc(1, sizeof(*host));

    if (!host)
        return error_set(err, -ENOMEM, "out of memory");
    host->costs = control->model_host.costs;
    for (uint32_t i = 0; i < crew->count; i++) {
        struct worker *worker = crew->workers[i];
        struct seat *seat = seat_of(crew, worker);

        seat->worker = worker;
        seat->random = random_stream(control->plan.seed, TAIL_STREAMS + worker->number);
        seat->cq_room = (uint64_t)workers_qps(worker->conf, worker->nth) * worker->conf->depth;
        if (!(seat->cq = calloc(seat->cq_room, sizeof(*seat->cq))))
            return error_set(err, -ENOMEM, "out of memory; lower qps or depth");
    }
    return 0;
}

static void unseat_workers(struct crew *crew)
{
    for (uint32_t i = 0; crew->engine_state && i < crew->count; i++)
        free(seat_of(crew, crew->workers[i])->cq);
    free(crew->engine_state);
    crew->engine_state = NULL;
}

const struct crew_engine crew_model = { seat_workers, run_window, unseat_workers };
