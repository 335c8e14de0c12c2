/*
 * All that the verbs stage asks of a host's NICs.
 * Workers call post_sends() and reap_worker() side by side, one thread at a time for an end.
 */
#pragma once

#include "common/shm/model_nic.h"
#include "common/shm/stage.h"

/* A QP is named by the end of the plan that it serves: flow * 2 + side. */
#define END_BITS 17
#define ENDS_MAX (1U << END_BITS)
static_assert(ENDS_MAX == 2 * SCENARIO_QPS_MAX, "every end needs a name");

static inline uint32_t end_flow(uint32_t end)
{
    return end / 2;
}

static inline enum side end_side(uint32_t end)
{
    return end % 2 ? SIDE_RESPONDER : SIDE_REQUESTER;
}

static inline const struct plan_end *end_own(const struct plan *plan, uint32_t end)
{
    return &plan->flows[end_flow(end)].end[end_side(end)];
}

static inline const struct plan_end *end_peer(const struct plan *plan, uint32_t end)
{
    return &plan->flows[end_flow(end)].end[side_other(end_side(end))];
}

static inline const struct plan_group *end_group(const struct plan *plan, uint32_t end)
{
    return &plan->groups[plan->flows[end_flow(end)].group];
}

static inline bool end_takes_sends(const struct plan *plan, uint32_t end)
{
    return end_side(end) == SIDE_RESPONDER && end_group(plan, end)->conf.verb == ROCE_VERB_SEND;
}

/* The longest message that the end sends or takes. */
static inline uint32_t end_buffer_bytes(const struct plan *plan, uint32_t end)
{
    return plan->workload.request_count ? plan->workload.largest_bytes
                                        : end_group(plan, end)->conf.message_bytes;
}

static inline bool end_has_workers(const struct plan *plan, uint32_t end)
{
    return end_side(end) == SIDE_REQUESTER && end_group(plan, end)->conf.workers;
}

/* The first PSN of the requests that this end sends; a responder sends none. */
static inline uint32_t end_send_psn(const struct plan *plan, uint32_t end)
{
    return end_side(end) == SIDE_REQUESTER ? plan->flows[end_flow(end)].first_psn : 0;
}

static inline uint32_t end_receive_psn(const struct plan *plan, uint32_t end)
{
    return end_send_psn(plan, end ^ 1);
}

/* The id of a worker's request: its message number, whether it is signalled, and its end. */
static inline uint64_t work_id(uint64_t message, bool signalled, uint32_t end)
{
    return (message << 1 | signalled) << END_BITS | end;
}

/* Of any request's id, a worker's or not. */
static inline uint32_t work_end(uint64_t id)
{
    return (uint32_t)(id % ENDS_MAX);
}

static inline bool work_is_signalled(uint64_t id)
{
    return id >> END_BITS & 1;
}

static inline uint64_t work_message(uint64_t id)
{
    return id >> (END_BITS + 1);
}

/* For long work: as stage_keep_waiting(), whose nap is too slow to take for every QP. */
static inline bool driver_keep_working(struct stage *stage)
{
    return monotonic_ns() - stage->slot->heartbeat_ns < 20 * NS_PER_MS || stage_keep_waiting(stage);
}

struct driver_ops {
    int (*open)(struct stage *stage, void **self, struct error *err);
    void (*close)(void *self); /* also after a failed open */

    /* Makes the end's QP, and says how many receives it can hold. */
    int (*create)(void *self, uint32_t end, struct plan_binding *binding, uint32_t *receive_room,
                  struct error *err);

    /* Each of the next five may be called once after this has returned true. */
    bool (*has_room)(void *self);
    int (*connect)(void *self, uint32_t end, struct error *err);
    /* One message of the end's group for each id, which its completion returns. */
    int (*post_sends)(void *self, uint32_t end, const uint64_t *ids, uint32_t count,
                      uint64_t time_ns, struct error *err);
    /* One signalled request of a workload. */
    int (*post_request)(void *self, uint32_t end, uint64_t id, const struct request_conf *request,
                        uint64_t time_ns, struct error *err);
    /* Their completions return the end as their id. */
    int (*post_receives)(void *self, uint32_t end, uint32_t count, struct error *err);
    /* Destroys every QP, whatever is in flight, and counts what was written to memory. */
    void (*destroy_all)(void *self);

    /* Returns how many completions it stored, in order of time. */
    int (*reap)(void *self, struct nic_completion *completions, uint32_t room, struct error *err);

    /* As reap(), of the QPs that this worker of the plan owns. The model's come through reap(). */
    int (*reap_worker)(void *self, uint32_t worker, struct nic_completion *completions,
                       uint32_t room, struct error *err);
};

extern const struct driver_ops driver_ibverbs, driver_model;
