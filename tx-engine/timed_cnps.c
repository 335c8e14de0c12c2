/* CNPs by the clock: at each of a rule's times, one to every QP that it selects. */

#include <glib.h>

#include "common/util/random.h"
#include "tx-engine/emit.h"
#include "tx-engine/sources.h"

#define RANDOM_TIMED UINT64_C(0x400000000)

struct timed_cnps {
    struct tx_source source;
    const struct plan_rule *rule;
    struct random random;
    uint64_t zero_ps; /* what its times count from; TIME_NEVER until that has come */
    uint32_t skipped; /* the rule's listed times that lie before its `from` */
    uint64_t tick;    /* which of its times after those */
    uint32_t next, flow_count;
    uint32_t flows[];
};

static void note_due(struct engine *engine, struct timed_cnps *cnps)
{
    const struct plan_rule *rule = cnps->rule;
    const uint64_t *times_ns = &engine->plan->times_ns[rule->first_time];
    uint64_t at_ns = TIME_NEVER;

    while (cnps->skipped < rule->time_count && times_ns[cnps->skipped] < rule->from_ns)
        cnps->skipped++;
    if (cnps->skipped + cnps->tick < rule->time_count)
        at_ns = times_ns[cnps->skipped + cnps->tick];
    else if (!rule->time_count)
        at_ns = rule->from_ns + cnps->tick * rule->period_ns;
    if (at_ns >= rule->until_ns ||
        (rule->limit && cnps->tick >= (uint64_t)rule->limit * rule->every))
        at_ns = TIME_NEVER;
    cnps->source.due_ps = time_add(cnps->zero_ps, ns_to_ps(at_ns));
    cnps->source.wire = engine_wire(engine, cnps->flows[cnps->next], SIDE_RESPONDER);
}

static void serve_cnp(struct engine *engine, struct tx_source *source, struct send_time departure)
{
    struct timed_cnps *cnps = (struct timed_cnps *)source;
    const struct plan_rule *rule = cnps->rule;
    uint64_t bound_ps = min_u64(
        engine->bound_ps, excess_u64(engine->turn.until_ps, engine_yielded_ps(engine, source)));

    do {
        if ((rule->every == 1 || !((cnps->tick + 1) % rule->every)) &&
            (rule->probability >= 1 || random_unit(&cnps->random) < rule->probability))
            emit_cnp(engine, cnps->flows[cnps->next], departure);
        if (++cnps->next < cnps->flow_count) {
            source->wire = engine_wire(engine, cnps->flows[cnps->next], SIDE_RESPONDER);
            continue;
        }
        cnps->next = 0;
        cnps->tick++;
        note_due(engine, cnps);
    } while (source->due_ps < bound_ps &&
             pacer_admit_before(&engine->turn, source->wire, source->due_ps, bound_ps, &departure));
}

static bool selects(const struct engine *engine, const struct plan_rule *rule, uint32_t flow)
{
    return plan_selects_group(engine->plan, rule->group, engine->plan->flows[flow].group) &&
           (rule->flow == CONFIG_ANY ||
            rule->flow == flow - engine_group(engine, flow)->first_flow) &&
           engine_owns(engine, flow, SIDE_RESPONDER);
}

void timed_cnps_begin(struct engine *engine, uint32_t flow, uint64_t time_ps)
{
    for (uint32_t i = 0; i < engine->source_count; i++) {
        struct timed_cnps *cnps = (struct timed_cnps *)engine->sources[i];

        if (engine->sources[i]->serve != serve_cnp || cnps->zero_ps != TIME_NEVER ||
            !selects(engine, cnps->rule, flow))
            continue;
        cnps->zero_ps = time_ps;
        note_due(engine, cnps);
    }
}

static void open_rule(struct engine *engine, uint32_t index)
{
    const struct plan *plan = engine->plan;
    const struct plan_rule *rule = &plan->rules[index];
    g_autoptr(GArray) flows = g_array_new(FALSE, FALSE, sizeof(uint32_t));

    for (uint32_t f = 0; f < plan->flow_count; f++)
        if (selects(engine, rule, f))
            g_array_append_val(flows, f);
    if (!flows->len)
        return;

    struct timed_cnps *cnps = engine_add_source(
        engine, sizeof(*cnps) + flows->len * sizeof(uint32_t),
        &(struct tx_source){ .stimulus = true, .yields_lead = true, .serve = serve_cnp });

    cnps->rule = rule;
    cnps->zero_ps = rule->since == SINCE_START ? engine->start_ps : TIME_NEVER;
    cnps->flow_count = flows->len;
    memcpy(cnps->flows, flows->data, flows->len * sizeof(uint32_t));
    cnps->random = random_stream(plan->seed, RANDOM_TIMED + (uint64_t)index * SCENARIO_QPS_MAX +
                                                 cnps->flows[0]);
    note_due(engine, cnps);
}

void timed_cnps_open(struct engine *engine)
{
    for (uint32_t r = 0; r < engine->plan->rule_count; r++)
        if (plan_rule_is_timed(&engine->plan->rules[r]))
            open_rule(engine, r);
}
