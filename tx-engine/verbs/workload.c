#include "tx-engine/verbs/workload.h"

#define GAP_MAX_PS 1e18 /* longer than any trial, and far from overflow */

static bool is_closed_loop(const struct workload *workload, uint32_t index)
{
    return workload->groups[index].rate_bps / workload->plan->groups[index].conf.senders >=
           workload->plan->link_bps;
}

static void set_rate(struct workload *workload, uint32_t index, uint64_t rate_bps, uint64_t at_ns)
{
    struct workload_group *group = &workload->groups[index];
    const struct flow_conf *conf = &workload->plan->groups[index].conf;
    double gap_ps;

    group->rate_bps = rate_bps;
    group->since_ns = max_u64(at_ns, conf->start_ns);
    if (!rate_bps)
        return;
    gap_ps = (double)group->message_wire_bytes * 8e12 * conf->senders / (double)rate_bps;
    group->gap_ps = max_u64((uint64_t)(gap_ps < GAP_MAX_PS ? gap_ps + 0.5 : GAP_MAX_PS), 1);
    group->slot_ps = ns_to_ps(group->since_ns);
    if (group->last_slot_ps != TIME_NEVER)
        group->slot_ps = max_u64(group->slot_ps, group->last_slot_ps + group->gap_ps);
}

static void apply_phase(struct workload *workload, const struct plan_phase *phase)
{
    for (uint32_t index = 0; phase->has_rate && index < workload->plan->group_count; index++)
        if (plan_selects_group(workload->plan, phase->group, index))
            set_rate(workload, index, phase->rate_bps, phase->at_ns);
}

static bool has_room(const struct workload *workload, uint32_t flow)
{
    const struct workload_qp *qp = &workload->qps[flow];
    const struct plan *plan = workload->plan;

    return qp->live &&
           qp->posted - qp->completed < plan->groups[plan->flows[flow].group].conf.depth;
}

static void queue_if_ready(struct workload *workload, uint32_t flow)
{
    struct workload_qp *qp = &workload->qps[flow];

    if (qp->queued || !has_room(workload, flow))
        return;
    qp->queued = true;
    STAILQ_INSERT_TAIL(&workload->groups[workload->plan->flows[flow].group].ready, qp, link);
}

static void retire(struct workload *workload, uint32_t flow)
{
    workload->groups[workload->plan->flows[flow].group].live_qps -= workload->qps[flow].live;
    workload->qps[flow].live = false;
}

void workload_start(struct workload *workload, const struct plan *plan, uint32_t host)
{
    workload->plan = plan;
    workload->now_ns = 0;
    workload->next_phase = 0;
    workload->next_group = 0;
    for (uint32_t index = 0; index < plan->group_count; index++) {
        workload->groups[index] = (struct workload_group){
            .message_wire_bytes = plan_message_wire_bytes(plan, &plan->groups[index]),
            .last_slot_ps = TIME_NEVER,
        };
        STAILQ_INIT(&workload->groups[index].ready);
        set_rate(workload, index, plan->groups[index].rate_bps, 0);
    }
    for (uint32_t flow = 0; flow < plan->flow_count; flow++) {
        const struct plan_end *end = &plan->flows[flow].end[SIDE_REQUESTER];
        bool ours = !end->emulated && end->host == host && !plan->workload.request_count &&
                    !plan->groups[plan->flows[flow].group].conf.workers;

        workload->qps[flow] = (struct workload_qp){ .live = ours };
        workload->groups[plan->flows[flow].group].live_qps += ours;
        queue_if_ready(workload, flow);
    }
}

static uint64_t group_due_ns(const struct workload *workload, uint32_t index)
{
    const struct workload_group *group = &workload->groups[index];
    uint64_t due_ns;

    if (!group->live_qps || !group->rate_bps)
        return TIME_NEVER;
    if (is_closed_loop(workload, index))
        due_ns = STAILQ_EMPTY(&group->ready) ? TIME_NEVER : group->since_ns;
    else
        due_ns = ps_to_ns(group->slot_ps);
    due_ns = max_u64(due_ns, workload->now_ns);
    return due_ns < workload->plan->groups[index].conf.stop_ns ? due_ns : TIME_NEVER;
}

static uint64_t earliest_group(const struct workload *workload, uint32_t *earliest)
{
    uint32_t count = workload->plan->group_count;
    uint64_t earliest_ns = TIME_NEVER;

    for (uint32_t turn = 0; turn < count; turn++) {
        uint32_t index = (workload->next_group + turn) % count;
        uint64_t due_ns = group_due_ns(workload, index);

        if (due_ns < earliest_ns) {
            earliest_ns = due_ns;
            *earliest = index;
        }
    }
    return earliest_ns;
}

static uint64_t next_phase_ns(const struct workload *workload)
{
    const struct plan *plan = workload->plan;

    return workload->next_phase < plan->phase_count ? plan->phases[workload->next_phase].at_ns
                                                    : TIME_NEVER;
}

static uint32_t closed_loop_turn(struct workload *workload, struct workload_group *group)
{
    struct workload_qp *qp = STAILQ_FIRST(&group->ready);

    STAILQ_REMOVE_HEAD(&group->ready, link);
    qp->queued = false;
    return (uint32_t)(qp - workload->qps);
}

/* After a stall, slots beyond those that would fill every queue could only be lost one by one. */
static void forget_old_slots(struct workload_group *group, const struct flow_conf *conf,
                             uint64_t now_ns)
{
    uint64_t useful = (uint64_t)conf->depth * conf->qps;
    uint64_t overdue = excess_u64(ns_to_ps(now_ns), group->slot_ps) / group->gap_ps;

    if (overdue > useful)
        group->slot_ps += (overdue - useful) * group->gap_ps;
}

static uint32_t paced_turn(struct workload *workload, uint32_t index)
{
    struct workload_group *group = &workload->groups[index];
    const struct plan_group *planned = &workload->plan->groups[index];
    uint32_t flow = planned->first_flow + group->turn_sender * planned->conf.qps + group->turn_qp;

    if (++group->turn_sender < planned->conf.senders)
        return flow;
    group->turn_sender = 0;
    group->turn_qp = (group->turn_qp + 1) % planned->conf.qps;
    forget_old_slots(group, &planned->conf, workload->now_ns);
    group->last_slot_ps = group->slot_ps;
    group->slot_ps += group->gap_ps;
    return flow;
}

static bool take_turn(struct workload *workload, uint32_t index, struct workload_post *post)
{
    uint32_t flow = is_closed_loop(workload, index)
                        ? closed_loop_turn(workload, &workload->groups[index])
                        : paced_turn(workload, index);
    struct workload_qp *qp = &workload->qps[flow];

    workload->next_group = index + 1;
    if (!has_room(workload, flow))
        return false;
    *post = (struct workload_post){
        .time_ns = workload->now_ns,
        .message = qp->posted++,
        .flow = flow,
    };
    if (qp->posted == workload->plan->groups[index].conf.messages)
        retire(workload, flow);
    queue_if_ready(workload, flow);
    return true;
}

bool workload_take(struct workload *workload, uint64_t now_ns, uint64_t until_ns,
                   struct workload_post *post)
{
    workload->now_ns = max_u64(workload->now_ns, now_ns);
    for (;;) {
        uint32_t index = 0;
        uint64_t due_ns = earliest_group(workload, &index);
        uint64_t phase_ns = next_phase_ns(workload);

        if (min_u64(due_ns, phase_ns) >= until_ns)
            return false;
        if (phase_ns <= due_ns) {
            apply_phase(workload, &workload->plan->phases[workload->next_phase++]);
            continue;
        }
        workload->now_ns = due_ns;
        if (take_turn(workload, index, post))
            return true;
    }
}

uint64_t workload_wake_ns(const struct workload *workload)
{
    uint32_t index;

    return min_u64(earliest_group(workload, &index), next_phase_ns(workload));
}

uint64_t workload_complete(struct workload *workload, uint32_t flow, bool failed)
{
    uint64_t message = workload->qps[flow].completed++;

    if (failed)
        retire(workload, flow);
    queue_if_ready(workload, flow);
    return message;
}
