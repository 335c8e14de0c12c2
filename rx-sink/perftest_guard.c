#include "rx-sink/perftest_guard.h"

#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/roce/psn.h"
#include "common/shm/allowance.h"

#define GRACE_NS (10 * NS_PER_MS) /* frames without timestamps seem to come in bursts */

static uint32_t account_of(const struct perftests *list, const struct perftest *perftest)
{
    uint32_t first = 0;

    while (list->all[first].host != perftest->host || list->all[first].device != perftest->device)
        first++;
    return allowance_of_nic(HOST_NICS_MAX + first);
}

struct perftest_guard *perftest_guard_open(struct stage *stage)
{
    const struct plan *plan = &stage->control->plan;
    struct perftests list;

    if (!plan->perftest_count)
        return NULL;

    struct perftest_guard *guard =
        g_malloc0(sizeof(*guard) + plan->flow_count * sizeof(guard->flows[0]));

    guard->control = stage->control;
    guard->watch = &stage->control->perftest_watches[stage->lane];
    guard->watch->faulted = false;
    perftest_list(plan, &list);
    for (uint32_t i = 0; i < list.count; i++) {
        const struct perftest *perftest = &list.all[i];
        const struct plan_group *group = &plan->groups[perftest->group];
        struct confirmed *confirmed = &guard->watch->confirmed[i];

        confirmed->messages = confirmed->last_ns = 0;
        guard->accounts[i] = account_of(&list, perftest);
        guard->message_wire_bytes[i] = plan_message_wire_bytes(plan, group);
        if (perftest->side == SIDE_REQUESTER)
            guard->queue_bytes += guard->message_wire_bytes[i] * perftest->qps * group->conf.depth;
        for (uint32_t f = group->first_flow; f < group->first_flow + group->flow_count; f++)
            if (perftest_plays(plan, perftest, f))
                guard->flows[f].perftest = (uint8_t)(i + 1);
    }
    return guard;
}

static bool has_verb(const struct flow_conf *conf, uint8_t opcode)
{
    if (conf->verb == ROCE_VERB_READ)
        return opcode == ROCE_READ_REQUEST;
    return roce_is(opcode, conf->verb == ROCE_VERB_SEND ? ROCE_IS_SEND : ROCE_IS_WRITE);
}

/* A QP's first message shows whether the command was right. Later faults are the NIC's. */
static void check_first_message(struct perftest_guard *guard, const struct plan_group *group,
                                const struct roce_header *header, uint64_t seq)
{
    const struct flow_conf *conf = &group->conf;
    uint64_t bytes = seq * guard->control->plan.mtu_bytes + header->payload_bytes;
    bool whole = roce_is(header->opcode, ROCE_IS_LAST);

    if (!seq && conf->verb != ROCE_VERB_SEND) {
        bytes = header->dma_bytes;
        whole = true;
    } else if (conf->verb == ROCE_VERB_READ) {
        return;
    }
    if (!has_verb(conf, header->opcode))
        error_format(&guard->fault, "it sends opcode 0x%02x; it must be %s", header->opcode,
                     perftest_program(conf));
    else if (whole ? bytes != conf->message_bytes : bytes >= conf->message_bytes)
        error_format(&guard->fault,
                     "its messages are of %s%" PRIu64 " bytes, and the scenario's of %u; give it "
                     "-s %u",
                     whole ? "" : "more than ", bytes, conf->message_bytes, conf->message_bytes);
}

/* Resends are free, as they are when anytest-verbs drives the NIC. */
static void check_limits(struct perftest_guard *guard, uint32_t index, uint64_t time_ns)
{
    struct control *control = guard->control;
    const struct limits_conf *limits = &control->limits;
    uint32_t account = guard->accounts[index];

    if (limits->duration_ns &&
        time_ns > control->trial.start_ns + limits->duration_ns + control->plan.linger_ns)
        error_format(&guard->fault, "it went on beyond limits.duration, and was cut off");
    if (!limits->rate_bps)
        return;
    allowance_spend(control, account, guard->message_wire_bytes[index], time_ns);
    if ((double)ps_to_ns(control->paid_ps[account]) >
        (double)(time_ns + GRACE_NS) + (double)guard->queue_bytes * 8e9 / (double)limits->rate_bps)
        error_format(&guard->fault, "it went above limits.rate, and was cut off; give it the "
                                    "--rate_limit that Anytest printed");
}

static void watch_client(struct perftest_guard *guard, struct guard_flow *flow,
                         const struct plan_group *group, const struct roce_header *header,
                         uint64_t seq, uint64_t time_ns)
{
    uint64_t packets = group->message_packets;
    uint64_t begun = (flow->reached + packets - 1) / packets;

    if (!flow->reached && time_ns < guard->control->trial.start_ns)
        error_format(&guard->fault, "it began before the trial did; give it the --rate_limit "
                                    "options that Anytest printed");
    else if (flow->reached < packets && seq < packets)
        check_first_message(guard, group, header, seq);
    flow->reached = seq + 1;
    if (seq / packets < begun)
        return;
    guard->watch->confirmed[flow->perftest - 1].messages += seq / packets + 1 - begun;
    /* After a gap the PSN alone says how many were begun; one is certain. */
    if (!*guard->fault.text)
        check_limits(guard, flow->perftest - 1U, time_ns);
}

static void watch_server(struct perftest_guard *guard, struct guard_flow *flow,
                         const struct plan_group *group, const struct roce_header *header,
                         uint64_t seq, uint64_t time_ns)
{
    struct confirmed *confirmed = &guard->watch->confirmed[flow->perftest - 1];
    uint64_t packets = group->message_packets, before = flow->reached / packets;
    bool refused = header->opcode == ROCE_ACK && !roce_syndrome_is_ack(header->syndrome);

    if (refused && seq < packets &&
        (header->syndrome == ROCE_SYNDROME_NAK_INVALID ||
         header->syndrome == ROCE_SYNDROME_NAK_ACCESS))
        error_format(&guard->fault,
                     "its NIC refused the first message (NAK 0x%02x); it must be %s with -s %u",
                     header->syndrome, perftest_program(&group->conf), group->conf.message_bytes);
    flow->reached = seq + !refused;
    if (flow->reached / packets == before)
        return;
    confirmed->messages += flow->reached / packets - before;
    confirmed->last_ns = excess_u64(time_ns, guard->control->trial.start_ns);
}

bool perftest_guard_packet(struct perftest_guard *guard, const struct rx_qp *qp,
                           const struct roce_header *header, uint64_t time_ns)
{
    const struct plan_group *group = &guard->control->plan.groups[qp->group];
    struct guard_flow *flow = &guard->flows[qp->flow];
    int32_t ahead = psn_diff(header->psn, psn_add(qp->first_psn, flow->reached));
    uint64_t seq = flow->reached + (uint64_t)(int64_t)ahead;

    if (*guard->fault.text)
        return false;
    if (!flow->perftest || ahead < 0)
        return true;
    if (qp->side == SIDE_RESPONDER && roce_is(header->opcode, ROCE_IS_RC | ROCE_IS_REQUEST))
        watch_client(guard, flow, group, header, seq, time_ns);
    else if (qp->side == SIDE_REQUESTER && roce_is(header->opcode, ROCE_IS_RC | ROCE_IS_RESPONSE))
        watch_server(guard, flow, group, header, seq, time_ns);
    if (!*guard->fault.text)
        return true;
    error_prefix(&guard->fault, "perftest for flows \"%s\"", group->conf.name);
    guard->watch->fault = guard->fault;
    guard->watch->faulted = true; /* releases the text to the primary */
    return false;
}
