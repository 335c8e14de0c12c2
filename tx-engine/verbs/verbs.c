#include "tx-engine/verbs/verbs.h"

#include <errno.h>
#include <glib.h>

#include "common/machine/software_nic.h"
#include "common/shm/allowance.h"
#include "tx-engine/verbs/replay.h"
#include "tx-engine/verbs/step_log.h"
#include "tx-engine/verbs/workers/pool.h"
#include "tx-engine/verbs/workload.h"

#define REAP_BURST 64U
#define WALL_CLOCK_POSTS 16 /* in one poll, so that completions are timed promptly */

/* A send's id is its end, and above that the time of its post since the start: 39 hours fit. */
#define ID_TIME_MASK (UINT64_MAX >> END_BITS)

struct receive_queue {
    uint64_t posted, completed;
    uint32_t room;
    bool failed;
};

struct verbs {
    struct stage *stage;
    const struct plan *plan;
    const struct driver_ops *ops;
    void *driver;
    bool loaded;  /* QPs may exist */
    bool running; /* between PHASE_RUN and PHASE_DRAIN */
    uint64_t start_ns;
    uint64_t queue_bytes;     /* what the send queues hold: a NIC may have yet to send that much */
    struct workload workload; /* of the groups without workers */
    struct worker_pool *pool; /* of those with; or NULL */
    struct replay *replay;    /* in place of both, if the plan has a workload */
    uint64_t held_ns;         /* in a software NIC's post calls, which stop a replay's clock */
    struct step_log log;
    struct receive_queue receives[SCENARIO_QPS_MAX];
};

static bool is_ours(const struct verbs *verbs, uint32_t end)
{
    const struct plan_end *own = end_own(verbs->plan, end);

    return !own->emulated && own->host == verbs->stage->control->host;
}

static uint64_t workload_origin_ns(const struct verbs *verbs)
{
    return verbs->start_ns + verbs->held_ns;
}

static int wait_for_room(struct verbs *verbs, struct error *err)
{
    do {
        if (verbs->ops->has_room(verbs->driver))
            return 0;
    } while (stage_keep_waiting(verbs->stage));
    return error_set(err, -EPIPE, "the primary stopped taking commands for the model's NICs");
}

/* Fills the queue once it is half empty, as far as the scenario's `receives` allows. */
static int refill_receives(struct verbs *verbs, uint32_t end, struct error *err)
{
    struct receive_queue *queue = &verbs->receives[end_flow(end)];
    uint32_t allowed = end_group(verbs->plan, end)->conf.receives;
    uint64_t waiting = queue->posted - queue->completed;
    uint64_t count = queue->room - waiting;

    if (allowed != CONFIG_ANY)
        count = min_u64(count, allowed - queue->posted);
    if (queue->failed || !count || waiting > queue->room / 2 ||
        !verbs->ops->has_room(verbs->driver))
        return 0;
    queue->posted += count;
    return verbs->ops->post_receives(verbs->driver, end, (uint32_t)count, err);
}

static struct record step_record(const struct verbs *verbs, uint32_t end, enum verbs_step step,
                                 uint64_t time_ns, uint64_t message)
{
    return (struct record){
        .time_ns = time_ns,
        .flow = end_flow(end),
        .psn = (uint32_t)message,
        .kind = RECORD_VERBS,
        .opcode = (uint8_t)step,
        .port = end_own(verbs->plan, end)->device,
    };
}

static void log_completion(struct verbs *verbs, struct record *record, uint8_t status)
{
    record->syndrome = status;
    step_log_completion(&verbs->log, record);
    slot_count(verbs->stage->slot, status ? COUNTER_VERBS_ERRORS : COUNTER_VERBS_COMPLETIONS, 1);
}

static void complete_send(struct verbs *verbs, uint32_t end, const struct nic_completion *done)
{
    uint64_t message =
        verbs->replay ? replay_complete(verbs->replay, end_flow(end),
                                        done->time_ns - workload_origin_ns(verbs), done->status)
                      : workload_complete(&verbs->workload, end_flow(end), done->status);
    struct record record = step_record(verbs, end, VERBS_COMPLETED, done->time_ns, message);

    record.aux = (done->time_ns - verbs->start_ns - (done->id >> END_BITS)) & ID_TIME_MASK;
    log_completion(verbs, &record, done->status);
}

static int complete_receive(struct verbs *verbs, uint32_t end, const struct nic_completion *done,
                            struct error *err)
{
    struct receive_queue *queue = &verbs->receives[end_flow(end)];
    struct record record;

    /* A QP that fails flushes all its spare receives, which stand for no message. */
    if (queue->failed)
        return 0;
    queue->failed = done->status != 0;
    record = step_record(verbs, end, VERBS_RECEIVED, done->time_ns, queue->completed++);
    record.aux = done->bytes;
    log_completion(verbs, &record, done->status);
    if (verbs->replay && !done->status)
        replay_receive(verbs->replay, end_flow(end), done->time_ns - workload_origin_ns(verbs));
    return refill_receives(verbs, end, err);
}

static int reap_burst(struct verbs *verbs, struct error *err)
{
    struct nic_completion done[REAP_BURST];
    int count = verbs->ops->reap(verbs->driver, done, REAP_BURST, err);

    for (int i = 0; i < count; i++) {
        uint32_t end = work_end(done[i].id);
        int status = 0;

        if (done[i].receive)
            status = complete_receive(verbs, end, &done[i], err);
        else if (verbs->pool && end_has_workers(verbs->plan, end))
            worker_pool_deliver(verbs->pool, &done[i]);
        else
            complete_send(verbs, end, &done[i]);
        if (status < 0)
            return status;
    }
    return count;
}

/* Takes no more than the queues hold, because a peer that still sends could supply them forever. */
static int reap_all(struct verbs *verbs, struct error *err)
{
    uint64_t most = 0;
    uint64_t total = 0;
    int count = reap_burst(verbs, err);

    for (uint32_t flow = 0; count > 0 && flow < verbs->plan->flow_count; flow++)
        most += verbs->receives[flow].room + end_group(verbs->plan, 2 * flow)->conf.depth;
    while (count > 0 && (total += (uint64_t)count) < most)
        count = reap_burst(verbs, err);
    return count < 0 ? count : 0;
}

static int post_message(struct verbs *verbs, const struct workload_post *post, struct error *err)
{
    const struct control *control = verbs->stage->control;
    uint32_t end = 2 * post->flow + SIDE_REQUESTER;
    uint64_t time_ns =
        control->virtual_time ? verbs->start_ns + post->time_ns : control_now_ns(control);
    uint64_t id = (time_ns - verbs->start_ns) << END_BITS | end;
    struct record record = step_record(verbs, end, VERBS_POSTED, time_ns, post->message);
    const struct request_conf *request = post->request;
    int status = request ? verbs->ops->post_request(verbs->driver, end, id, request, time_ns, err)
                         : verbs->ops->post_sends(verbs->driver, end, &id, 1, time_ns, err);

    if (status < 0)
        return status;
    if (request && !control->virtual_time && nic_is_software(control->nics[record.port].device))
        verbs->held_ns += control_now_ns(control) - time_ns;
    record.aux = request ? request->bytes : end_group(verbs->plan, end)->conf.message_bytes;
    allowance_spend(
        verbs->stage->control, allowance_of_nic(record.port),
        request ? workload_wire_bytes(verbs->plan, request->bytes)
                : verbs->workload.groups[verbs->plan->flows[post->flow].group].message_wire_bytes,
        time_ns);
    step_log_post(&verbs->log, &record);
    slot_count(verbs->stage->slot, COUNTER_VERBS_POSTS, 1);
    slot_count(verbs->stage->slot, COUNTER_LIMIT_HOLDS, post->held);
    return 0;
}

static bool take_post(struct verbs *verbs, uint64_t now_ns, uint64_t until_ns,
                      struct workload_post *post)
{
    return verbs->replay ? replay_take(verbs->replay, now_ns, until_ns, post)
                         : workload_take(&verbs->workload, now_ns, until_ns, post);
}

/* On the wall clock a replay polls for what it awaits, as the application did. */
static uint64_t next_post_ns(struct verbs *verbs)
{
    if (!verbs->replay)
        return workload_wake_ns(&verbs->workload);
    slot_count(verbs->stage->slot, COUNTER_WORKLOAD_ENDS, replay_just_ended(verbs->replay));
    return !verbs->stage->control->virtual_time && replay_awaits(verbs->replay)
               ? 0
               : replay_wake_ns(verbs->replay);
}

static int post_due(struct verbs *verbs, struct window window, struct error *err)
{
    struct stage *stage = verbs->stage;
    uint64_t stop_ns = allowance_stop_ns(stage->control);
    uint64_t from_ns = max_u64(window.now_ns, verbs->start_ns);
    uint64_t until_ns = min_u64(window.until_ns, stop_ns);
    uint64_t origin_ns = workload_origin_ns(verbs);
    struct workload_post post;
    uint64_t wake_ns;
    int count = 0;

    if (from_ns >= stop_ns)
        return 0;
    while (from_ns < until_ns && (stage->control->virtual_time || count < WALL_CLOCK_POSTS)) {
        int status;

        if (!verbs->ops->has_room(verbs->driver)) {
            stage->wake_ns = window.now_ns;
            return count;
        }
        if (allowance_is_spent(stage, allowance_of_nic(0), stage->control->nic_count,
                               verbs->queue_bytes, window))
            return count;
        if (!take_post(verbs, from_ns - origin_ns, until_ns - origin_ns, &post))
            break;
        status = post_message(verbs, &post, err);
        if (status < 0)
            return status;
        count++;
    }
    wake_ns = time_add(next_post_ns(verbs), workload_origin_ns(verbs));
    stage->wake_ns = wake_ns < stop_ns ? wake_ns : TIME_NEVER;
    return count;
}

static int end_trial(struct verbs *verbs, struct error *err)
{
    int status = verbs->running ? reap_all(verbs, err) : 0;

    verbs->running = false;
    step_log_release(&verbs->log, TIME_NEVER);
    worker_pool_close(verbs->pool);
    verbs->pool = verbs->log.pool = NULL;
    g_clear_pointer(&verbs->replay, replay_close);
    if (status < 0 || !verbs->loaded)
        return status;
    status = wait_for_room(verbs, err);
    if (status < 0)
        return status;
    verbs->ops->destroy_all(verbs->driver);
    verbs->loaded = false;
    return 0;
}

static int verbs_poll(struct stage *stage, struct window window, struct error *err)
{
    struct verbs *verbs = stage->self;
    int reaped, posted, served;

    if (!verbs->running)
        return 0;
    if (!stage_may_send(stage, window.now_ns))
        return end_trial(verbs, err); /* a NIC goes on with what was posted until its QP is gone */
    do {
        reaped = reap_burst(verbs, err);
    } while (reaped > 0 && stage->control->virtual_time);
    if (reaped < 0)
        return reaped;
    step_log_release(&verbs->log, window.now_ns);
    posted = post_due(verbs, window, err);
    if (posted < 0)
        return posted;
    served = verbs->pool ? worker_pool_poll(verbs->pool, window, err) : 0;
    return served < 0 ? served : posted + reaped + served;
}

static int create_end(struct verbs *verbs, uint32_t end, struct error *err)
{
    struct plan_binding *binding =
        &verbs->stage->control->nic_bindings[end_flow(end)][end_side(end)];
    uint32_t room = 0;
    int status = verbs->ops->create(verbs->driver, end, binding, &room, err);

    if (end_takes_sends(verbs->plan, end))
        verbs->receives[end_flow(end)].room = room;
    return status;
}

static int connect_end(struct verbs *verbs, uint32_t end, struct error *err)
{
    int status = wait_for_room(verbs, err);

    if (status == 0)
        status = verbs->ops->connect(verbs->driver, end, err);
    if (status < 0 || !end_takes_sends(verbs->plan, end))
        return status;
    status = wait_for_room(verbs, err);
    return status < 0 ? status : refill_receives(verbs, end, err);
}

static int for_our_ends(struct verbs *verbs,
                        int (*act)(struct verbs *verbs, uint32_t end, struct error *err),
                        struct error *err)
{
    for (uint32_t end = 0; end < 2 * verbs->plan->flow_count; end++) {
        int status;

        if (!is_ours(verbs, end))
            continue;
        status = act(verbs, end, err);
        if (status < 0)
            return status;
        if (!driver_keep_working(verbs->stage))
            return error_set(err, -ECANCELED, "stopped while setting up QPs");
    }
    return 0;
}

static int load_trial(struct verbs *verbs, struct error *err)
{
    struct nic_completion stale[REAP_BURST];
    int status = end_trial(verbs, err);

    if (status < 0)
        return status;
    do {
        status = verbs->ops->reap(verbs->driver, stale, REAP_BURST, err);
    } while (status > 0);
    if (status < 0)
        return status;
    memset(verbs->receives, 0, verbs->plan->flow_count * sizeof(verbs->receives[0]));
    workload_start(&verbs->workload, verbs->plan, verbs->stage->control->host);
    verbs->replay = replay_open(verbs->plan, verbs->stage->control->host);
    verbs->queue_bytes =
        verbs->replay ? workload_wire_bytes(verbs->plan, verbs->plan->workload.largest_bytes) : 0;
    for (uint32_t i = 0; i < verbs->plan->group_count; i++) {
        const struct workload_group *group = &verbs->workload.groups[i];

        verbs->queue_bytes +=
            group->message_wire_bytes * group->live_qps * verbs->plan->groups[i].conf.depth;
    }
    verbs->pool = verbs->log.pool = worker_pool_open(verbs->stage, verbs->ops, verbs->driver);
    if (verbs->pool) /* they draw on one allowance */
        verbs->queue_bytes = verbs->pool->queue_bytes += verbs->queue_bytes;
    verbs->loaded = true;
    return for_our_ends(verbs, create_end, err);
}

static int verbs_enter(struct stage *stage, enum phase phase, struct error *err)
{
    struct verbs *verbs = stage->self;

    switch (phase) {
    case PHASE_LOAD:
        return load_trial(verbs, err);
    case PHASE_CONNECT:
        return for_our_ends(verbs, connect_end, err);
    case PHASE_ARM:
        return verbs->pool ? worker_pool_arm(verbs->pool, err) : 0;
    case PHASE_RUN:
        verbs->start_ns = atomic_load(&stage->control->trial.start_ns);
        verbs->held_ns = 0;
        verbs->running = verbs->loaded;
        if (verbs->pool)
            worker_pool_run(verbs->pool, verbs->start_ns);
        return 0;
    case PHASE_DRAIN:
        return end_trial(verbs, err);
    default:
        return 0;
    }
}

static int verbs_attach(struct stage *stage, struct error *err)
{
    struct verbs *verbs = stage->self = g_new0(struct verbs, 1);

    verbs->stage = stage;
    verbs->plan = &stage->control->plan;
    verbs->log.recorder = &stage->recorder;
    verbs->ops = stage->control->virtual_time ? &driver_model : &driver_ibverbs;
    return verbs->ops->open(stage, &verbs->driver, err);
}

static void verbs_detach(struct stage *stage)
{
    struct verbs *verbs = stage->self;

    worker_pool_close(verbs->pool);
    replay_close(verbs->replay);
    verbs->ops->close(verbs->driver);
    g_free(verbs);
}

const struct stage_ops verbs_stage = {
    .name = "verbs",
    .kind = STAGE_VERBS,
    .attach = verbs_attach,
    .enter = verbs_enter,
    .poll = verbs_poll,
    .detach = verbs_detach,
};
