#include "tx-engine/engine.h"

#include <stdlib.h>

#include "common/shm/allowance.h"
#include "common/util/aligned.h"
#include "tx-engine/sources.h"

struct engine *engine_open(struct stage *stage)
{
    const struct control *control = stage->control;
    struct engine *engine = g_new0(struct engine, 1);

    engine->stage = stage;
    engine->plan = &control->plan;
    engine->turn.link_bps = control->plan.link_bps;
    engine->turn.may_wait = !control->virtual_time;
    engine->turn.timestamps = control->timestamps;
    engine->wire_count = control->port_count;
    for (uint32_t i = 0; i < control->port_count; i++) {
        struct tx_wire *wire = &engine->wires[i];

        wire->index = (uint8_t)i;
        wire->port = &control->ports[i];
        wire->pacer = wire->port->pacer;
        templates_open(&wire->templates, wire->port, stage->lane);
    }
    for (uint32_t i = 0; i < TEMPLATE_PATTERN_BYTES; i++)
        engine->pattern[i] = plan_payload_byte(engine->plan, i);
    inbox_open(engine);
    return engine;
}

/* Returns whether any of the group's data leaves from this lane. */
static bool connect_flows(struct engine *engine, const struct plan_group *group)
{
    enum side data_side = plan_data_side(group);
    bool ours = false;

    for (uint32_t f = group->first_flow; f < group->first_flow + group->flow_count; f++) {
        engine->requesters[f] = requester_new(group, engine->plan->flows[f].first_psn);
        ours |= engine_owns(engine, f, SIDE_REQUESTER);
        if (!engine_owns(engine, f, data_side))
            continue;
        ours = true;

        struct templates *templates = &engine_wire(engine, f, data_side)->templates;

        if (!templates->pattern)
            templates_fill(templates, engine->pattern, engine->plan->mtu_bytes);
    }
    return ours;
}

void engine_connect(struct engine *engine)
{
    const struct plan *plan = engine->plan;
    struct stage *stage = engine->stage;

    engine->tamper = tamper_open(plan, true, stage->slot->rules_reached);
    engine->requesters = aligned_new(CACHE_LINE_BYTES, plan->flow_count * sizeof(struct requester));
    for (uint32_t g = 0; g < plan->group_count; g++)
        if (connect_flows(engine, &plan->groups[g]))
            engine->shapes[g] =
                shapes_open(stage->control, stage->lane, &plan->groups[g], engine->pattern);
    replies_open(engine);
    kept_open(engine);
    fillers_open(engine);
    reads_open(engine);
    inbox_announce(engine);
}

void engine_start(struct engine *engine)
{
    engine->start_ps = ns_to_ps(engine->stage->control->trial.start_ns);
    engine->stop_ps = ns_to_ps(allowance_stop_ns(engine->stage->control));
    timers_open(engine);
    timed_cnps_open(engine);
    phases_open(engine);
    streams_open(engine);
    sequence_open(engine);
    spread_open(engine);
}

void engine_close(struct engine *engine)
{
    if (!engine)
        return;
    for (uint32_t i = 0; i < engine->source_count; i++)
        g_free(engine->sources[i]);
    for (size_t g = 0; g < ARRAY_SIZE(engine->shapes); g++)
        shapes_close(engine->shapes[g]);
    tamper_close(engine->tamper);
    g_free(engine->spread);
    free(engine->replies);
    free(engine->requesters);
    g_free(engine->stream_list);
    g_free(engine->sources);
    g_free(engine);
}

struct choice {
    struct tx_source *source;
    uint64_t at_ps;
    uint64_t bound_ps; /* the earliest that another is due */
    uint64_t streams_bound_ps;
};

/* At one instant, changes of state come first, then replies, then whatever has waited longest. */
static bool goes_before(const struct tx_source *a, const struct tx_source *b)
{
    if (!a->wire != !b->wire)
        return !a->wire;
    if (a->stimulus != b->stimulus)
        return b->stimulus;
    return a->due_ps < b->due_ps;
}

static struct choice choose(struct engine *engine)
{
    struct choice best = { NULL, TIME_NEVER, TIME_NEVER, TIME_NEVER };

    for (uint32_t i = 0; i < engine->wire_count; i++)
        engine->wires[i].next_ps = TIME_NEVER;
    for (uint32_t i = 0; i < engine->source_count; i++) {
        struct tx_source *source = engine->sources[i];
        uint64_t at_ps = source->due_ps;

        if (at_ps == TIME_NEVER)
            continue;
        at_ps = source->wire ? pacer_departure_ps(&engine->turn, source->wire, at_ps)
                             : max_u64(at_ps, engine->turn.now_ps);
        if (source->stimulus && at_ps >= engine->stop_ps && !source->finishes)
            continue;
        if (source->wire)
            source->wire->next_ps = min_u64(source->wire->next_ps, at_ps);
        if (!source->is_stream)
            best.streams_bound_ps = min_u64(best.streams_bound_ps, min_u64(at_ps, source->due_ps));
        if (best.source &&
            (at_ps > best.at_ps || (at_ps == best.at_ps && !goes_before(source, best.source)))) {
            best.bound_ps = min_u64(best.bound_ps, min_u64(at_ps, source->due_ps));
            continue;
        }
        if (best.source)
            best.bound_ps = min_u64(best.bound_ps, min_u64(best.at_ps, best.source->due_ps));
        best.source = source;
        best.at_ps = at_ps;
    }
    return best;
}

/* Keeps the filler pacer's wires full up to the turn's end; returns when they next need frames. */
static uint64_t top_up(struct engine *engine)
{
    uint64_t wake_ps = TIME_NEVER;

    for (struct tx_wire *wire = engine->wires; wire < engine->wires + engine->wire_count; wire++) {
        if (wire->pacer != PACER_FILLER || wire->next_ps == TIME_NEVER)
            continue;
        pacer_fill(&engine->turn, wire, wire->next_ps);
        wake_ps = min_u64(wake_ps, wire->free_ps);
    }
    return wake_ps;
}

uint64_t engine_prepare(struct engine *engine, struct batch *batch, uint64_t now_ns,
                        uint64_t until_ns)
{
    struct turn *turn = &engine->turn;
    struct choice choice;
    uint64_t event_ns;

    batch_clear(batch);
    turn->batch = batch;
    turn->now_ps = ns_to_ps(now_ns);
    turn->until_ps = ns_to_ps(until_ns);
    engine->stop_ps = ns_to_ps(allowance_stop_ns(engine->stage->control));
    if (unlikely(engine->spread) && engine->links_down != engine->stage->control->links.down)
        spread_follow_links(engine, turn->now_ps);
    for (uint32_t i = 0; i < engine->wire_count; i++)
        templates_rewind(&engine->wires[i].templates);
    for (;;) {
        event_ns = inbox_refresh(engine);
        choice = choose(engine);

        struct tx_source *source = choice.source;
        struct send_time departure = { .at_ps = choice.at_ps };

        choice.at_ps = time_add(choice.at_ps, engine_yielded_ps(engine, source));
        if (choice.at_ps >= turn->until_ps || batch_is_full(batch) ||
            (source->wire && !pacer_admit(turn, source->wire, source->due_ps, &departure)))
            break;
        engine->bound_ps = min_u64(choice.bound_ps, engine->stop_ps);
        engine->streams_bound_ps = min_u64(choice.streams_bound_ps, engine->stop_ps);
        source->serve(engine, source, departure);
    }
    uint64_t wake_ns = ps_to_ns(min_u64(choice.at_ps, top_up(engine)));

    return event_ns >= until_ns ? min_u64(wake_ns, event_ns) : wake_ns;
}
