/* Explicit packets. Every lane walks the whole sequence, so all agree on its times. */

#include "tx-engine/emit.h"
#include "tx-engine/sources.h"

struct sequence {
    struct tx_source source;
    uint64_t next_ps;
    uint32_t step, taken, pass;
    uint32_t uncounted; /* the first step after the latest that COUNTER_TX_STEPS has counted */
    uint64_t wire_ps[SCENARIO_GROUPS_MAX]; /* of a typical packet */
};

/* Moves to the next packet, whoever sends it; false at the end. */
static bool walk(const struct plan *plan, struct sequence *sequence)
{
    uint64_t wire_ps = sequence->wire_ps[plan->flows[plan->steps[sequence->step].flow].group];

    if (++sequence->taken >= plan->steps[sequence->step].count) {
        sequence->taken = 0;
        sequence->step = (sequence->step + 1) % plan->step_count;
        if (!sequence->step && ++sequence->pass == plan->repeat)
            return false;
    }
    sequence->next_ps += max_u64(ns_to_ps(plan->steps[sequence->step].gap_ns), wire_ps);
    return true;
}

static void settle(struct engine *engine, struct sequence *sequence, bool more)
{
    const struct plan *plan = engine->plan;

    while (more && !engine_owns(engine, plan->steps[sequence->step].flow, SIDE_REQUESTER))
        more =
            walk(plan, sequence) && sequence->next_ps < engine_time_ps(engine, plan->duration_ns);
    sequence->source.due_ps = more ? sequence->next_ps : TIME_NEVER;
    if (more)
        sequence->source.wire =
            engine_wire(engine, plan->steps[sequence->step].flow, SIDE_REQUESTER);
}

/* A step whose QP cannot send is passed over, so that the later ones keep their times. */
static void serve_step(struct engine *engine, struct tx_source *source, struct send_time departure)
{
    struct sequence *sequence = (struct sequence *)source;
    const struct plan_step *step = &engine->plan->steps[sequence->step];

    if (requester_can_send(&engine->requesters[step->flow])) {
        emit_request(engine, step->flow,
                     roce_tos(engine_group(engine, step->flow)->conf.dscp, step->ecn), departure);
        if (!sequence->pass && sequence->step >= sequence->uncounted) {
            sequence->uncounted = sequence->step + 1;
            slot_count(engine->stage->slot, COUNTER_TX_STEPS, 1);
        }
    }
    settle(engine, sequence, walk(engine->plan, sequence));
}

static uint64_t typical_wire_ps(const struct plan *plan, const struct plan_group *group)
{
    bool single = group->message_packets == 1;
    struct roce_path path = plan_path(plan, group->first_flow, SIDE_REQUESTER);
    struct roce_header header = {
        .opcode = roce_data_opcode((enum roce_verb)group->conf.verb, single, single),
        .payload_bytes = single ? group->conf.message_bytes : plan->mtu_bytes,
    };

    return ether_wire_ps(ether_wire_bytes(roce_layout_of(&path, &header).icrc + ROCE_ICRC_BYTES),
                         plan->link_bps);
}

void sequence_open(struct engine *engine)
{
    const struct plan *plan = engine->plan;
    bool ours = false;

    for (uint32_t i = 0; i < plan->step_count; i++)
        ours |= engine_owns(engine, plan->steps[i].flow, SIDE_REQUESTER);
    if (!ours)
        return;

    struct sequence *sequence = engine_add_source(
        engine, sizeof(*sequence), &(struct tx_source){ .stimulus = true, .serve = serve_step });

    for (uint32_t g = 0; g < plan->group_count; g++)
        sequence->wire_ps[g] = typical_wire_ps(plan, &plan->groups[g]);
    sequence->next_ps = engine_time_ps(engine, plan->steps[0].gap_ns);
    settle(engine, sequence, true);
}
