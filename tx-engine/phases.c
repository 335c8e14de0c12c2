/* A scenario's phases, each of which changes the rate or the ECN field of some groups' load. */
#include "tx-engine/sources.h"
#include "tx-engine/stream.h"

struct phases {
    struct tx_source source;
    uint32_t next;
};

static void apply_phase(struct stream *stream, const struct plan_phase *phase, uint64_t at_ps)
{
    /* A spread flow falls silent between messages. */
    if (phase->has_rate && (phase->rate_bps || !stream->group->conf.spread))
        stream_set_rate(stream, phase->rate_bps, at_ps);
    if (phase->ecn >= 0)
        stream->tos = roce_tos(stream->group->conf.dscp, (uint32_t)phase->ecn);
}

static void note_phase(const struct engine *engine, struct phases *phases)
{
    const struct plan *plan = engine->plan;

    phases->source.due_ps = phases->next < plan->phase_count
                                ? engine_time_ps(engine, plan->phases[phases->next].at_ns)
                                : TIME_NEVER;
}

static void serve_phase(struct engine *engine, struct tx_source *source, struct send_time departure)
{
    struct phases *phases = (struct phases *)source;
    const struct plan_phase *phase = &engine->plan->phases[phases->next++];

    (void)departure;
    for (uint32_t g = 0; g < engine->plan->group_count; g++) {
        if (!plan_selects_group(engine->plan, phase->group, g))
            continue;
        for (uint32_t port = 0; port < engine->wire_count; port++)
            if (engine->streams[g][port])
                apply_phase(engine->streams[g][port], phase, source->due_ps);
        if (phase->has_rate)
            spread_set_rate(engine, g, phase->rate_bps, source->due_ps);
    }
    note_phase(engine, phases);
}

void phases_open(struct engine *engine)
{
    struct phases *phases = engine_add_source(
        engine, sizeof(*phases), &(struct tx_source){ .stimulus = true, .serve = serve_phase });

    note_phase(engine, phases);
}
